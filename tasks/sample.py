"""The sample stage."""

from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Batch
from clipkiln.engine.worker.sampling import sample_source
from clipkiln.tasks.stage import BatchStage


@BatchStage
def sample(workers: Workers, batch: Batch) -> dict[str, int]:
    """Plans the frames and geometry of every record's clips.

    A source is opened, in a worker, only if an earlier run's clips do not serve.
    """
    workers.asker.load(batch.jobs)
    for job in batch.jobs:
        reuse.recall_all(workers.pipeline, job)
    unknown = [job for job in batch.jobs if not job.sampled]
    unread = [job for job in unknown if not job.digest]
    # These calls are short, so they go ahead of other batches' decoding and keep workers supplied.
    workers.run(batch, (Call(sample_source, job) for job in unknown), urgent=True)
    workers.asker.load(job for job in unread if job.digest)
    for job in unknown:
        reuse.decide_answered(workers.pipeline, job)
    return {
        "sources opened": len(unknown),
        "recalled": len(batch.jobs) - len(unknown),
        "clips": batch.kept_clips(),
    }
