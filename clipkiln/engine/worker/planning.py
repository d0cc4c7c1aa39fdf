"""Plans the frames and the geometry of a record's clips, from its open source."""

import dataclasses
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from clipkiln.annotations.clip_edits import Crop
from clipkiln.engine.compare import shaping, staleness
from clipkiln.engine.jobs import PendingClip, PendingRecord
from clipkiln.engine.pipeline import Analysis, Pipeline
from clipkiln.engine.worker import editing
from clipkiln.engine.worker.gaps import gaps
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField
from clipkiln.geometry import Geometry
from clipkiln.sampling import Tile
from clipkiln.sampling.base import HasLength, StartsAtOffset, TrimsClips
from clipkiln.sampling.choosing import Chooser
from clipkiln.sampling.pacing import Choice
from clipkiln.sampling.scenes import Scenes
from clipkiln.store.outcomes import PLAN, Facts, Shaping, sample_key
from clipkiln.transforms.inspecting import InspectingCrop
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
    _require_one_shape(inputs, pending, span)
    chooser = chooser_for(inputs, pending)
    edits, timeline = pipeline.curation.edits_of(pending.record), inputs.source().timeline
    choices, shapings = [], []
    for choice in choose(pipeline, chooser, span, usable):
        planned = _seconds_shown(inputs, choice) if edits.rows else None
        if seconds := planned and shaping.remainder(pipeline, edits, planned):
            part = editing.frames_within(timeline, usable, seconds)
            choice = _remade(pipeline, chooser, span, usable, part) or choice
        choices.append(choice)
        shapings.append(Shaping(planned, seconds) if seconds else Shaping())

    clips: list[PendingClip] = []
    spans = [_seconds_shown(inputs, choice) for choice in choices]
    proposed = [shaped.planned or seconds for shaped, seconds in zip(shapings, spans, strict=True)]
    if (facts := pending.outcome.facts) and (lost := gaps(pipeline.sampler, span, proposed)):
        pending.outcome = replace(pending.outcome, facts=replace(facts, gaps=lost))
    crops = [edit.crop for edit in edits.of_clips(spans, pending.alone)]
    for number, (choice, start) in enumerate(
        zip(choices, _starts(inputs, choices, crops, analysis), strict=True)
    ):
        size = timeline.size_at(choice.frames[0])
        shaped = replace(shapings[number], crop=crops[number])
        try:
            if isinstance(start, Filtered):
                raise start
            for view in views(pipeline, chooser, start, number):
                plan = make_plan(inputs, pending, len(clips), choice, view)
                clips.append(_planned_clip(inputs, plan, spans[number], shaped))
        except Filtered as unfit:
            clips.append(PendingClip("", (len(choice.frames), *size), spans[number]))
            clips[-1].shaping = None if shaped == Shaping() else shaped
            clips[-1].refuse(unfit, PLAN)
    return clips


def chooser_for(inputs: Inputs, pending: PendingRecord) -> Chooser:
    """Returns the sampler with the record's own seed."""
    settings = inputs.pipeline.settings
    seed = [settings.seed % 2**64, int(staleness.record_seed(inputs.job, pending), 16)]
    return Chooser(inputs.pipeline.sampler, seed, settings.audio.store, settings.sample_on_read)


def choose(
    pipeline: Pipeline, chooser: Chooser, span: Timeline, frames: FrameIndices
) -> list[Choice]:
    """Returns the clips of a span, which is these frames of the source, cut to their buckets."""
    return [_in_source(_fitted(pipeline, each, len(span)), frames) for each in chooser.clips(span)]


def views(pipeline: Pipeline, chooser: Chooser, start: Geometry, number: int) -> Iterable[Geometry]:
    """Returns what the transform makes of the record's clip with this number."""
    return pipeline.transform.views(start, np.random.default_rng([*chooser.seed, number + 1]))


def _starts(
    inputs: Inputs, choices: Sequence[Choice], crops: Sequence[Crop | None], analysis: Analysis
) -> list[Geometry | Filtered]:
    """Returns each clip's geometry after its edit and the steps that inspect it, or its refusal."""
    timeline = inputs.source().timeline
    starts: list[Geometry | Filtered] = [
        choice.refusal or editing.cropped(timeline.size_at(choice.frames[0]), crop)
        for choice, crop in zip(choices, crops, strict=True)
    ]
    for step in inputs.pipeline.transform.transforms:
        if analysis.crops and isinstance(step, InspectingCrop):
            fit = {
                n: (choices[n].frames, g) for n, g in enumerate(starts) if isinstance(g, Geometry)
            }
            found = step.inspect(inputs.analyst(), list(fit.values()))
            for number, result in zip(fit, found, strict=True):
                starts[number] = result
    return starts


def _remade(
    pipeline: Pipeline, chooser: Chooser, span: Timeline, usable: FrameIndices, part: FrameIndices
) -> Choice | None:
    """Returns the clip that this part of the span gives by itself, if it gives any."""
    try:
        choices = chooser.clips(span.select(part)) if len(part) > 1 else []
    except Filtered:
        return None
    fitted = (_fitted(pipeline, choice, len(span)) for choice in choices)
    return next((_in_source(choice, usable[part]) for choice in fitted if not choice.refusal), None)


def _in_source(choice: Choice, frames: FrameIndices) -> Choice:
    """Takes a choice among these frames, and numbers its frames as the whole source does."""
    return dataclasses.replace(choice, frames=frames[choice.frames])


def _span_to_sample(inputs: Inputs, usable: FrameIndices, analysis: Analysis) -> Timeline:
    """Returns the usable frames as the sampler sees them: with their cuts, if it needs those."""
    if analysis.cut_threshold is None:
        span = inputs.source().timeline.select(usable)
    else:
        span = inputs.analyst().with_cuts(usable, analysis.cut_threshold)
    return dataclasses.replace(span, keeps_tails=inputs.pipeline.trims_clips)


def _require_one_shape(inputs: Inputs, pending: PendingRecord, span: Timeline) -> None:
    """Rejects a source that changes its aspect, where its annotations could not follow that."""
    pipeline, record = inputs.pipeline, pending.record
    has_masks = pipeline.settings.masks.store and inputs.source().timeline.sizes is not None
    keeps_segments = record.segments and not pipeline.cuts_segments(record)
    if has_masks or (keeps_segments and len(span.shapes()) > 1):
        raise Filtered(
            "shape_change",
            "its aspect changes midway, but its annotations are for one whole video. Pad it to "
            "one aspect, or cut it into a file for each.",
        )


def _fitted(pipeline: Pipeline, choice: Choice, available: int) -> Choice:
    """Returns the clip cut to its bucket, or as it is with the reason why none fits."""
    try:
        frames = _trimmed(pipeline, choice.frames, whole=len(choice.frames) == available)
    except Filtered as refusal:
        return dataclasses.replace(choice, refusal=choice.refusal or refusal)
    return dataclasses.replace(choice, frames=frames)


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


def make_plan(
    inputs: Inputs, pending: PendingRecord, number: int, choice: Choice, view: Geometry
) -> ClipPlan:
    """Returns the plan of the record's sample with this number."""
    frames, source = choice.frames, inputs.source()
    return ClipPlan(
        key=sample_key(pending.outcome.key, number),
        record=pending.record,
        frame_indices=frames,
        pts_seconds=choice.times(source.timeline).round(6).tolist(),
        geometry=view,
        fps=float(choice.fps or source.timeline.playing_rate(frames)),
        colour=source.colour,
        corrections=source.corrections_of(frames) + choice.corrections,
        embedded=source.embedded,
    )


def _planned_clip(
    inputs: Inputs, plan: ClipPlan, span: tuple[float, float], shaped: Shaping
) -> PendingClip:
    pipeline, digest, frames = inputs.pipeline, inputs.job.digest, plan.frame_indices
    reach = editing.reach(inputs.source(), plan, span, pipeline.settings.frames == "copy")
    withheld = shaping.withheld(pipeline, pipeline.curation.edits_of(plan.record), reach)
    if withheld:
        plan = dataclasses.replace(plan, withheld=withheld)
        shaped = replace(shaped, withheld=withheld)
    return PendingClip(
        content=content_of(digest, plan),
        shape=(len(frames), *plan.geometry.size),
        span=span,
        frames=fingerprint(digest, frames.tolist()),
        shaping=None if shaped == Shaping() else shaped,
        reach=reach,
        plan=plan,
    )


def content_of(digest: str, plan: ClipPlan) -> str:
    """Returns the fingerprint of a clip of the source with this digest."""
    described = msgspec.json.encode(plan.meta()).decode(), repr(plan.geometry.steps)
    return fingerprint(digest, *described, *plan.withheld)


def _seconds_shown(inputs: Inputs, choice: Choice) -> tuple[float, float]:
    frames, start = choice.frames, choice.start_seconds
    if start is not None and choice.fps:
        return round(start, 6), round(start + len(frames) / choice.fps, 6)
    shown = inputs.source().timeline.select(np.array([frames.min(), frames.max()]))
    return round(float(shown.pts_seconds[0]), 6), round(shown.end_seconds, 6)
