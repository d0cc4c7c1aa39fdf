"""Plans the frames and the geometry of a record's clips, from its open source."""

import dataclasses
from collections.abc import Sequence

import msgspec
import numpy as np

from clipkiln.engine.compare import staleness
from clipkiln.engine.jobs import PendingClip, PendingRecord
from clipkiln.engine.pipeline import Analysis, Pipeline
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField
from clipkiln.geometry import CropStep, Geometry
from clipkiln.sampling import Tile, Uniform
from clipkiln.sampling.base import HasLength, HasRate, StartsAtOffset, TrimsClips
from clipkiln.sampling.scenes import Scenes
from clipkiln.store.outcomes import PLAN, Facts, sample_key
from clipkiln.util.hashing import fingerprint
from clipkiln.video.plans import ClipPlan
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline


def source_facts(inputs: Inputs, usable: FrameIndices) -> Facts:
    """Describes the part of the source that a record names."""
    source = inputs.source()
    span = source.timeline.select(usable)
    rate = span.playing_rate(np.arange(len(span)))
    return Facts(
        len(span),
        round(span.duration_seconds, 6),
        *span.size,
        rate,
        source.colour,
        source.interlaced,
    )


def usable_frames(inputs: Inputs, pending: PendingRecord) -> FrameIndices:
    """Returns the frames within the record's span that every field can use."""
    record, sampler, source = pending.record, inputs.pipeline.sampler, inputs.source()
    timeline = source.timeline
    first, count = record.first_frame or 0, record.frame_count
    if record.first_frame is not None and isinstance(sampler, StartsAtOffset):
        count = sampler.frames_from_offset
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
    for number, field in inputs.pipeline.fields_of(ClipField).items():
        allowed = field.usable_frames(record, source, inputs.field_files(pending, number))
        usable = usable if allowed is None else np.intersect1d(usable, allowed)
    if not len(usable):
        raise Filtered("too_short", "none of its annotated frames is within its span.")
    return usable


def plan_clips(inputs: Inputs, pending: PendingRecord, usable: FrameIndices) -> list[PendingClip]:
    """Chooses frames, trims them to a bucket, and plans a clip for each view of the transform."""
    pipeline = inputs.pipeline
    analysis = Analysis() if inputs.job.blind else pipeline.analysis
    span = _span_to_sample(inputs, usable, analysis)
    seed = [pipeline.settings.seed % 2**64, int(staleness.record_seed(inputs.job, pending), 16)]
    choices = [_fitted(pipeline, one, len(span)) for one in _choose(pipeline, span, seed)]
    pictures: Sequence[CropStep | None] = [None] * len(choices)
    if analysis.borders:
        pictures = inputs.analyst().pictures([usable[chosen] for chosen, _ in choices])

    clips: list[PendingClip] = []
    for number, ((chosen, refusal), picture) in enumerate(zip(choices, pictures, strict=True)):
        frames, rng = usable[chosen], np.random.default_rng([*seed, number + 1])
        try:
            if refusal:
                raise refusal
            for view in pipeline.transform.views(Geometry(span.size, picture=picture), rng):
                clips.append(_planned_clip(inputs, pending, len(clips), frames, view))
        except Filtered as unfit:
            shape, seconds = (len(frames), *span.size), _seconds_shown(inputs, frames)
            clips.append(PendingClip("", shape, seconds))
            clips[-1].refuse(unfit, PLAN)
    return clips


def _span_to_sample(inputs: Inputs, usable: FrameIndices, analysis: Analysis) -> Timeline:
    """Returns the usable frames as the sampler sees them: with their cuts, if it needs those."""
    if analysis.cut_threshold is None:
        span = inputs.source().timeline.select(usable)
    else:
        span = inputs.analyst().with_cuts(usable, analysis.cut_threshold)
    trims = any(isinstance(step, TrimsClips) for step in inputs.pipeline.transform.transforms)
    return dataclasses.replace(span, keeps_tails=trims)


def _choose(pipeline: Pipeline, span: Timeline, seed: list[int]) -> list[FrameIndices]:
    """Returns each clip's frames, as positions in `span`."""
    sampler = pipeline.sampler
    choices = [np.asarray(one) for one in sampler.sample(span, np.random.default_rng(seed))]
    if not choices:
        raise Filtered("no_clips", "the sampler finds no clip in it.")
    if pipeline.settings.sample_on_read:
        # The reader knows no cuts, so each scene that holds a clip is a sample of its own.
        firsts, scenes = [chosen[0] for chosen in choices], span.scenes()
        choices = [one for one in scenes if not scenes[1:] or np.isin(firsts, one).any()]
    for chosen in choices:
        if not len(chosen) or chosen.min() < 0 or chosen.max() >= len(span):
            raise IndexError(f"{sampler} chose {chosen} among {len(span)} frames")
    return choices


def _fitted(
    pipeline: Pipeline, chosen: FrameIndices, available: int
) -> tuple[FrameIndices, Filtered | None]:
    """Returns the frames cut to their bucket, or as they are with the reason why none fits."""
    try:
        return _trimmed(pipeline, chosen, whole=len(chosen) == available), None
    except Filtered as refusal:
        return chosen, refusal


def _trimmed(pipeline: Pipeline, chosen: FrameIndices, whole: bool) -> FrameIndices:
    """Cuts a clip to the length of its bucket. `whole` says that the clip is all of its record."""
    sampler = pipeline.sampler
    wants_stills = isinstance(sampler, HasLength) and sampler.num_frames == 1
    for step in pipeline.transform.transforms:
        if isinstance(step, TrimsClips):
            chosen = chosen[: step.fit_frames(len(chosen))]
            if len(chosen) == 1 and type(sampler) in (Tile, Scenes) and not (whole or wants_stills):
                raise Filtered("too_short", "only one frame of it fits a bucket.")
    return chosen


def _planned_clip(
    inputs: Inputs, pending: PendingRecord, number: int, frames: FrameIndices, view: Geometry
) -> PendingClip:
    source, digest = inputs.source(), inputs.job.digests[pending.stamps[inputs.job.path]]
    plan = ClipPlan(
        key=sample_key(pending.outcome.key, number),
        record=pending.record,
        frame_indices=frames,
        pts_seconds=source.timeline.pts_seconds[frames].round(6).tolist(),
        geometry=view,
        fps=float(_sampled_rate(inputs.pipeline) or source.timeline.playing_rate(frames)),
        colour=source.colour,
        corrections=source.corrections,
        embedded=source.embedded,
    )
    content = fingerprint(digest, msgspec.json.encode(plan.meta()).decode(), repr(view.steps))
    shape, shown = (len(frames), *view.size), fingerprint(digest, frames.tolist())
    return PendingClip(content, shape, _seconds_shown(inputs, frames), shown, plan=plan)


def _sampled_rate(pipeline: Pipeline) -> float | None:
    """Returns the frame rate that the sampler gives the stored clips, if it sets one."""
    sampler = pipeline.sampler
    if pipeline.settings.sample_on_read or isinstance(sampler, Uniform):
        return None
    return sampler.fps if isinstance(sampler, HasRate) else None


def _seconds_shown(inputs: Inputs, frames: FrameIndices) -> tuple[float, float]:
    shown = inputs.source().timeline.select(np.array([frames.min(), frames.max()]))
    return round(float(shown.pts_seconds[0]), 6), round(shown.end_seconds, 6)
