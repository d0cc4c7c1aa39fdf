"""The transform stage."""

from clipkiln.engine.batch.stretches import member_calls
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.jobs import Batch, Job
from clipkiln.tasks.stage import batch_stage


@batch_stage
def transform(workers: Workers, batch: Batch) -> dict[str, int]:
    """Decodes, transforms and encodes the clips whose members are stale."""
    pipeline = workers.pipeline
    calls = [
        call
        for job in batch.jobs
        for call in member_calls(pipeline, job, job.missing(pipeline.clip_fields), workers.count)
    ]

    modelled = set(pipeline.clip_fields) & set(pipeline.device_fields)
    waiting: dict[str, int] = {}

    def show_progress(job: Job) -> None:
        if modelled:
            before, waiting[job.key] = waiting.get(job.key), len(job.missing(modelled))
            counts = (waiting[job.key], 0) if before is None else (0, before - waiting[job.key])
            workers.tally("clips through models", *counts)
        if not job.shown_as_done and not job.missing(pipeline.clip_fields):
            job.shown_as_done = True
            workers.progress(len(job.records), job.failures())

    for job in batch.jobs:
        show_progress(job)
    workers.run(batch, calls, on_result=show_progress)
    return {"sources decoded": len({call.job.key for call in calls}), "clips": batch.kept_clips()}
