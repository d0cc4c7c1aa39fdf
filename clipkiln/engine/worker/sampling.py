"""From a probed source to the plans of a record's clips."""

from fractions import Fraction

import numpy as np

from clipkiln import files
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.analysis import Analyst
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField, Files
from clipkiln.geometry import Geometry
from clipkiln.records import Record
from clipkiln.store.outcomes import Facts, sample_key
from clipkiln.util.hashing import fingerprint
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Source
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline


def record_identity(record: Record, digest: str) -> str:
    """Seeds a record's draws. It leaves out the folder, so that moving a tree redraws nothing."""
    span = (record.start, record.end, record.first_frame, record.frame_count)
    return fingerprint(files.name(record.source), digest, span)


def usable_frames(
    pipeline: Pipeline, record: Record, source: Source, field_files: list[Files]
) -> FrameIndices:
    """The frames within the record's span that every field can use."""
    timeline = source.timeline
    first, count = record.first_frame or 0, record.frame_count
    if record.first_frame is not None:
        count = getattr(pipeline.sampler, "frames_from_offset", count)
    last = len(timeline) if count is None else first + count
    if not first < last <= len(timeline):
        raise BadInput(
            "bad_span",
            f"it has {len(timeline)} frames, but frames {first} to {max(first, last - 1)} are "
            "asked for. Correct the manifest.",
        )
    usable = np.arange(first, last)
    times = timeline.pts_seconds[usable] + TOLERANCE_SECONDS
    end = np.inf if record.end is None else record.end
    usable = usable[(times >= (record.start or 0)) & (times < end)]
    if not len(usable):
        raise BadInput(
            "bad_span",
            f"it lasts {timeline.end_seconds:.2f} s, and has no frame from {record.start or 0:g} s "
            f"to {end:g} s. Correct the manifest's start and end.",
        )
    for field, read in zip(pipeline.fields, field_files, strict=True):
        if isinstance(field, ClipField):
            allowed = field.usable_frames(record, source, read)
            usable = usable if allowed is None else np.intersect1d(usable, allowed)
    if not len(usable):
        raise Filtered("too_short", "none of its annotated frames is within its span.")
    return usable


def facts_of(source: Source, span: Timeline) -> Facts:
    rate = _frame_rate(span, np.arange(len(span)))
    return Facts(len(span), round(span.duration_seconds, 6), *span.size, rate, source.colour)


def plan_clips(
    pipeline: Pipeline,
    key: str,
    record: Record,
    identity: str,
    source: Source,
    usable: FrameIndices,
    analyst: Analyst,
) -> list[ClipPlan]:
    span = analyst.span(usable)
    seed = [pipeline.settings.seed % 2**64, int(identity, 16)]
    clips = [np.asarray(c) for c in pipeline.sampler.sample(span, np.random.default_rng(seed))]
    if not clips:
        raise Filtered("no_clips", "the sampler finds no clip in it.")
    fps = getattr(pipeline.sampler, "fps", None)
    if pipeline.settings.sample_on_read:
        # The reader knows no cuts, so each scene that holds a clip is a sample of its own.
        firsts = [clip[0] for clip in clips]
        scenes = span.scenes()
        clips, fps = [one for one in scenes if not scenes[1:] or np.isin(firsts, one).any()], None
    for number, chosen in enumerate(clips):
        if not len(chosen) or chosen.min() < 0 or chosen.max() >= len(span):
            raise IndexError(f"{pipeline.sampler} chose {chosen} among {len(span)} frames")
        for step in pipeline.transform.transforms:
            if hasattr(step, "fit_frames"):
                clips[number] = clips[number][: step.fit_frames(len(clips[number]))]
    pictures = analyst.pictures([usable[chosen] for chosen in clips])
    plans = []
    for number, (chosen, picture) in enumerate(zip(clips, pictures, strict=True)):
        rng = np.random.default_rng([*seed, number + 1])
        plans.append(
            ClipPlan(
                key=sample_key(key, number),
                record=record,
                frame_indices=usable[chosen],
                pts_seconds=span.pts_seconds[chosen].round(6).tolist(),
                geometry=pipeline.transform.plan(Geometry(span.size, picture=picture), rng),
                fps=float(fps or _frame_rate(source.timeline, usable[chosen])),
                colour=source.colour,
                embedded=source.embedded,
            )
        )
    return plans


def _frame_rate(timeline: Timeline, indices: FrameIndices) -> float:
    """The rate at which these frames play in real time."""
    steps, gaps = np.diff(indices), np.diff(timeline.pts_seconds[indices])
    forward = steps > 0
    if not forward.any():
        return timeline.frame_rate
    measured = float(forward.sum() / gaps[forward].sum())
    # Times are rounded in some containers, so the declared rate is better where it agrees.
    declared = timeline.frame_rate / float(steps[forward].mean())
    rate = declared if abs(measured / declared - 1) < 0.02 else measured
    return float(Fraction(rate).limit_denominator(10010)) or rate
