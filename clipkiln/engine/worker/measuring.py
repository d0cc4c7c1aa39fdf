"""The annotate stage for one source: scores its clips, and hashes it for finding duplicates."""

from msgspec.structs import replace

from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.engine.worker.planning import usable_frames
from clipkiln.errors import BadInput


def unmeasured(pipeline: Pipeline, job: Job) -> list[PendingRecord]:
    """Returns the records that were planned in this run and lack a needed measure."""
    planned = (one for one in job.records if any(clip.plan for clip in one.clips))
    sound = (one for one in planned if one.outcome.status != "failed")
    return [one for one in sound if reuse.lacks_measures(pipeline, one)]


def measure_source(channel: Channel, job: Job) -> Job:
    """Measures what the job's clips lack, and puts them through the filters again."""
    pipeline = channel.context
    with Inputs(pipeline, job) as inputs:
        for pending in unmeasured(pipeline, job):
            try:
                with pipeline.reading_input():
                    _measure(inputs, pending)
                reuse.decide(pipeline, job, pending)
            except BadInput as rejection:
                pending.outcome = replace(pending.outcome, attempt=reuse.planning_attempt(pipeline))
                pending.clips = []
                pending.reject(rejection)
    return job


def _measure(inputs: Inputs, pending: PendingRecord) -> None:
    analysis, known = inputs.pipeline.analysis, pending.outcome.signature
    lacking = [(clip, reuse.missing_measures(inputs.pipeline, clip)) for clip in pending.clips]
    unscored = [clip for clip, missing in lacking if missing]
    names = sorted({name for _, missing in lacking for name in missing})
    scores, signature = inputs.analyst().measure(
        [clip.plan.frame_indices for clip in unscored if clip.plan],
        usable_frames(inputs, pending) if analysis.signature and not known else None,
        names,
    )
    for clip, own in zip(unscored, scores, strict=True):
        clip.scores = clip.scores | own
        clip.unscored = sorted({*clip.unscored, *names} - own.keys())
    pending.outcome = replace(pending.outcome, signature=known or signature)
