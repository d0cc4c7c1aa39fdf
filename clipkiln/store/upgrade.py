"""What each correction makes stale in datasets that were built before it.

Every outcome records the revision that made it. The first refresh of an older one opens and plans
its source again, which decodes nothing. A clip whose plan comes out the same keeps its sample, so
most corrections need no entry here: they show in the plan. The rest are below.
"""

import re
from typing import Any

from msgspec.structs import replace

from clipkiln.store.outcomes import ClipOutcome, Outcome, StoredSample
from clipkiln.text import replies

REVISION = 2
"""Raise this when a correction changes what the same input and settings give."""

_LEAST_AREA = 0.85


def upgraded(old: Outcome) -> Outcome:
    """Returns an earlier outcome without what can no longer be relied on."""
    if old.revision == REVISION:
        return old
    clips = [
        replace(clip, sample=clip.sample and _reliable_members(clip.sample)) for clip in old.clips
    ]
    return replace(old, clips=clips, plan="", attempt="", signature=b"")


def upgraded_source(outcomes: list[Outcome]) -> list[Outcome]:
    """Upgrades one source's outcomes. Where it is damaged, its sound clips could be smeared too."""
    earlier = [old for old in outcomes if old.revision < REVISION]
    if any("damaged" in (old.reason, *(clip.reason for clip in old.clips)) for old in earlier):
        outcomes = [
            replace(old, clips=[replace(clip, sample=None) for clip in old.clips])
            for old in outcomes
        ]
    return list(map(upgraded, outcomes))


def _reliable_members(sample: StoredSample) -> StoredSample:
    """Forgets a sample's sound and paired media, whose corrections show in no plan."""
    fields = {
        name: kinds
        for name, kinds in sample.fields.items()
        if not any(kind.startswith(("audio.", "paired.")) for kind in kinds)
    }
    return sample if fields == sample.fields else replace(sample, fingerprint="", fields=fields)


def without_unblended(old: Outcome) -> Outcome:
    """For a source with an alpha channel: forgets samples from before alpha was blended."""
    clips = [replace(clip, sample=None) if _is_first_release(clip) else clip for clip in old.clips]
    return replace(old, clips=clips)


def _is_first_release(clip: ClipOutcome) -> bool:
    return not clip.frames


def whole_picture_answer_holds(area: float, flipped: bool) -> bool:
    """Whether an answer from before annotators saw the crop serves a clip that shows `area`."""
    return area >= _LEAST_AREA and not flipped


def answer_holds(stored: Any, message: str) -> bool:
    """Whether a stored answer or failure stands. Otherwise the annotator is asked again.

    Captions were once cut off at 128 tokens, and any HTTP error was kept as the clip's refusal.
    """
    if isinstance(stored, str):
        caption = replies.caption_of(stored, cut=True)
        return bool(caption) and not replies.is_refusal(caption)
    return not re.match(r"the captioner (said nothing|refused it: .Error code: 4)", message)


def answer_values(stored: Any, columns: tuple[str, ...] | None) -> dict[str, Any]:
    """Names the value of an answer from before annotators gave several."""
    if isinstance(stored, str):  # a caption, of which it was not noted whether it was cut off
        return {"caption": stored, "cut": True}
    return stored if isinstance(stored, dict) else dict.fromkeys(columns or (), stored)


def was_placed_by_name(outcome: Outcome) -> bool:
    """Whether `split.shares` placed the record by its source's name, and not by its content."""
    return outcome.revision < 2


def lacks_columns(outcome: Outcome) -> bool:
    """Whether the record's columns and its clips' spans may be known only to its samples."""
    return outcome.revision < 2
