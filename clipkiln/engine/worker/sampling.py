"""The sample stage for one source: probes it, and plans the frames and geometry of its clips."""

from collections.abc import Sequence
from fractions import Fraction

import msgspec
import numpy as np
from msgspec.structs import replace

from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Job, PendingClip, PendingRecord
from clipkiln.engine.pipeline import Analysis
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.encoding import make_clip_members
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput, Filtered, reading_input
from clipkiln.fields.base import ClipField
from clipkiln.geometry import CropStep, Geometry
from clipkiln.sampling.base import HasRate, StartsAtOffset, TrimsClips
from clipkiln.store.outcomes import Facts, sample_key
from clipkiln.util.hashing import fingerprint
from clipkiln.video.plans import ClipPlan
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline


def sample_source(channel: Channel, job: Job) -> Job:
    """Gives each of the job's records its clips, or rejects it."""
    pipeline = channel.context
    scores = {
        clip.content: clip.scores for old in job.previous for clip in old.clips if clip.scores
    }
    with Inputs(pipeline, job) as inputs:
        for pending in job.records:
            try:
                with reading_input():
                    if not pending.sampled:
                        inputs.read_digests(pending)
                        reuse.recall(pipeline, job, pending)
                    if not pending.sampled:
                        _sample_record(inputs, pending, scores)
            except BadInput as rejection:
                pending.reject(rejection)
        # Some streams, as in AVI files, can be counted only by decoding. Do that only once.
        if inputs.opened and inputs.opened.holds_frames and not (pipeline.annotates or job.blind):
            make_clip_members(channel, inputs, job.missing(pipeline.clip_fields))
    return job


def _sample_record(
    inputs: Inputs, pending: PendingRecord, known_scores: dict[str, dict[str, float]]
) -> None:
    pipeline, job, source = inputs.pipeline, inputs.job, inputs.source()
    usable = usable_frames(inputs, pending)
    span = source.timeline.select(usable)
    rate = _frame_rate(span, np.arange(len(span)))
    facts = Facts(len(span), round(span.duration_seconds, 6), *span.size, rate, source.colour)
    pending.outcome = replace(pending.outcome, facts=facts)
    pipeline.settings.filter.check_source(facts)
    pending.outcome = replace(pending.outcome, attempt=reuse.planning_attempt(pipeline))

    digest = job.digests[pending.stamps[job.path]]
    for plan in _plan_clips(inputs, pending, usable):
        meta = msgspec.json.encode(plan.meta()).decode()
        content = fingerprint(digest, meta, repr(plan.geometry.steps))
        shape = (len(plan.frame_indices), *plan.geometry.size)
        pending.clips.append(PendingClip(content, shape, known_scores.get(content, {}), plan))
    signatures = (old.signature for old in job.previous if old.plan == pending.outcome.plan)
    pending.outcome = replace(pending.outcome, signature=next(filter(None, signatures), b""))
    reuse.decide(pipeline, job, pending)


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


def _plan_clips(inputs: Inputs, pending: PendingRecord, usable: FrameIndices) -> list[ClipPlan]:
    pipeline, source = inputs.pipeline, inputs.source()
    sampler, analysis = pipeline.sampler, Analysis() if inputs.job.blind else pipeline.analysis
    span = source.timeline.select(usable)
    if analysis.cut_threshold is not None:
        span = inputs.analyst().with_cuts(usable, analysis.cut_threshold)
    seed = [pipeline.settings.seed % 2**64, int(reuse.record_seed(inputs.job, pending), 16)]
    clips = [np.asarray(clip) for clip in sampler.sample(span, np.random.default_rng(seed))]
    if not clips:
        raise Filtered("no_clips", "the sampler finds no clip in it.")
    fps = sampler.fps if isinstance(sampler, HasRate) else None
    if pipeline.settings.sample_on_read:
        # The reader knows no cuts, so each scene that holds a clip is a sample of its own.
        firsts = [clip[0] for clip in clips]
        scenes = span.scenes()
        clips, fps = [one for one in scenes if not scenes[1:] or np.isin(firsts, one).any()], None
    for number, chosen in enumerate(clips):
        if not len(chosen) or chosen.min() < 0 or chosen.max() >= len(span):
            raise IndexError(f"{sampler} chose {chosen} among {len(span)} frames")
        for step in pipeline.transform.transforms:
            if isinstance(step, TrimsClips):
                clips[number] = clips[number][: step.fit_frames(len(clips[number]))]
    pictures: Sequence[CropStep | None] = [None] * len(clips)
    if analysis.borders:
        pictures = inputs.analyst().pictures([usable[chosen] for chosen in clips])
    plans = []
    for number, (chosen, picture) in enumerate(zip(clips, pictures, strict=True)):
        rng = np.random.default_rng([*seed, number + 1])
        plans.append(
            ClipPlan(
                key=sample_key(pending.outcome.key, number),
                record=pending.record,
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
    """Returns the rate at which these frames play in real time."""
    steps, gaps = np.diff(indices), np.diff(timeline.pts_seconds[indices])
    forward = steps > 0
    if not forward.any():
        return timeline.frame_rate
    measured = float(forward.sum() / gaps[forward].sum())
    # Times are rounded in some containers, so the declared rate is better where it agrees.
    declared = timeline.frame_rate / float(steps[forward].mean())
    rate = declared if abs(measured / declared - 1) < 0.02 else measured
    return float(Fraction(rate).limit_denominator(10010)) or rate
