"""The sample stage."""

from clipkiln.engine.batch.stretches import most_undivided_frames
from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import staleness
from clipkiln.engine.jobs import Batch
from clipkiln.engine.worker.sampling import hash_files, sample_source
from clipkiln.tasks.stage import batch_stage


@batch_stage
def sample(workers: Workers, batch: Batch) -> dict[str, int]:
    """Plans the frames and geometry of the clips that `compare` could not recall."""
    pipeline = workers.pipeline
    if batch.rows:
        workers.make_jobs(batch)
    # What is stored about a file's content may spare opening it, so such a file is hashed first.
    unread = [
        job
        for job in batch.jobs
        if (job.previous or pipeline.answer_names or not pipeline.reads_source)
        and not all(map(job.knows_files_of, job.unsampled_records()))
    ]
    # Short calls go ahead of other batches' decoding and keep workers supplied.
    try:
        workers.run(batch, (Call(hash_files, job) for job in unread), urgent=True)
    finally:
        staleness.recall(pipeline, workers.storage, unread)
    unknown = [job for job in batch.jobs if job.unsampled_records()]
    calls = (
        Call(sample_source, job, (most_undivided_frames(job, batch.fair_share, workers.count),))
        for job in unknown
    )
    try:
        if pipeline.analysis.cut_threshold is None:
            workers.run(batch, calls, urgent=True)
        else:
            workers.run(batch, calls, on_result=workers.counting("videos cut", len(unknown)))
    finally:
        staleness.decide_answered(pipeline, unknown)
    return {"sources opened": len(unknown), "clips": batch.kept_clips()}
