"""The annotate stage for one source: the annotators that run in a worker, and its signature."""

from msgspec.structs import replace

from clipkiln.engine.compare import staleness
from clipkiln.engine.costs import ANALYSIS
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.channel import Channel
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


def measure_source(channel: Channel, job: Job) -> Job:
    """Answers the job's questions to every source annotator, decoding each frame at most once."""
    pipeline = channel.context
    with Inputs(pipeline, job) as inputs:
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
