"""The annotate stage for one source: the annotators that run in a worker, and its signature."""

from collections.abc import Mapping

from msgspec.structs import replace

from clipkiln.engine.compare import staleness
from clipkiln.engine.costs import ANALYSIS
from clipkiln.engine.jobs import Job, Missing, PendingRecord, draft_name
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.encoding import encode_members
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.engine.worker.planning import usable_frames
from clipkiln.store.answers import Answer
from clipkiln.store.views import View
from clipkiln.video.analysis.clip_signatures import sign_clips


def unmeasured(pipeline: Pipeline, job: Job) -> list[PendingRecord]:
    """Returns the records that `measure_source` has something to do for."""
    numbers = pipeline.source_annotators.keys()
    return [
        pending
        for pending in job.live_records()
        if staleness.lacks_signature(pipeline, pending)
        or any(numbers & clip.annotations.questions.keys() for clip in pending.clips)
    ]


def sure_to_be_made(pipeline: Pipeline, job: Job) -> dict[str, Missing]:
    """Returns what later passes would make of the source's pictures, unless a filter may spare it.

    That is the stale members, and as drafts, the pictures for each question that is still open.
    """
    records = job.live_records()
    if not all(staleness.keeps_clips(pipeline, job, each, planned=True) for each in records):
        return {}
    return job.missing(pipeline.pixel_makers) | {
        draft_name(clip.content, maker): Missing(light, clip, maker)
        for pending in records
        for light in [pending.without_clips()]
        for clip in pending.clips
        for number in clip.annotations.questions
        for maker in pipeline.annotator_fields(number)
        if maker in pipeline.pixel_makers and clip.plan
    }


def measure_source(channel: Channel, job: Job, also: Mapping[str, Missing]) -> Job:
    """Answers the job's questions to every source annotator, decoding each frame at most once.

    The same pass makes the members that are named in `also`.
    """
    pipeline = channel.context
    with Inputs(pipeline, job) as inputs:
        if also:
            encode_members(channel, inputs, also, lambda *at: inputs.analyst().thumbnails.add(*at))
        for pending in unmeasured(pipeline, job):
            with inputs.rejecting(pending):
                _measure(inputs, pending)
            if pending.rejected:  # other settings may not look at the frames that failed
                pending.outcome = replace(pending.outcome, attempt="")
    return job


def _measure(inputs: Inputs, pending: PendingRecord) -> None:
    job, analyst = inputs.job, inputs.analyst()
    for number, annotator in inputs.pipeline.source_annotators.items():
        asked = {
            question: (clip.plan.frame_indices, question.view or View())
            for clip in pending.clips
            if (question := clip.annotations.questions.get(number)) and clip.plan
        }
        if asked:
            with job.costs.timing(ANALYSIS):
                found = annotator.annotate_source(analyst, list(asked.values()))
            job.analysed.update(zip(asked, (Answer(dict(each)) for each in found), strict=True))
    if staleness.lacks_signature(inputs.pipeline, pending):
        signature = analyst.signature(usable_frames(inputs, pending))
        pending.outcome = replace(pending.outcome, signature=signature)
    if unsigned := staleness.unsigned_clips(inputs.pipeline, pending):
        shown = [(c.plan.frame_indices, (c.view or View()).part) for c in unsigned if c.plan]
        with job.costs.timing(ANALYSIS):
            signatures = sign_clips(analyst.thumbnails, shown)
        for clip, signature in zip(unsigned, signatures, strict=True):
            clip.signature = signature
