"""Decides, from a clip's times alone, how the edits change its plan.

Planning follows this, and a refresh compares it with what is stored to spare opening the source.
"""

from collections.abc import Sequence

from clipkiln.annotations.clip_edits import RecordEdits
from clipkiln.annotations.tracks import Span
from clipkiln.engine.jobs import PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.store.outcomes import ClipOutcome, Shaping

_SHORTEST_SECONDS = 0.2
"""A shorter remainder comes from times that were typed roughly, and is no clip."""


def remainder(pipeline: Pipeline, edits: RecordEdits, planned: Span) -> Span | None:
    """Returns the seconds from which a clip is made again; None if it stays whole or goes whole."""
    if not (pipeline.shortens_clips and edits.dropped(planned)):
        return None
    start, end = edits.longest_remainder(planned)
    return (start, end) if end - start >= _SHORTEST_SECONDS else None


def withheld(pipeline: Pipeline, edits: RecordEdits, reach: Span | None) -> tuple[Span, ...]:
    """Returns the dropped seconds beside a clip, which its packets or its sound would take in."""
    return tuple(edits.dropped(reach)) if reach and pipeline.reads_beyond_clips else ()


def still_holds(pipeline: Pipeline, pending: PendingRecord, clips: Sequence[ClipOutcome]) -> bool:
    """Whether planning these stored clips again, under today's edits, would change no sample."""
    edits = pipeline.curation.edits_of(pending.record)
    if not edits.rows:
        return not any(clip.shaping for clip in clips)
    said = edits.of_clips([clip.span for clip in clips], pending.alone)
    for clip, edit in zip(clips, said, strict=True):
        old = clip.shaping or Shaping()
        planned = old.planned or clip.span
        seconds = remainder(pipeline, edits, planned) if planned else None
        if edit.drop and seconds in (None, old.remainder):
            continue
        new = seconds, edit.crop, withheld(pipeline, edits, clip.reach)
        if new != (old.remainder, old.crop, old.withheld):
            return False
    return True
