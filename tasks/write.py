"""The write stage."""

from clipkiln import files
from clipkiln.engine.batch.stamps import reject_changed
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.batch.writing import write_samples
from clipkiln.engine.jobs import Batch
from clipkiln.store import work
from clipkiln.store.outcomes import encode
from clipkiln.store.parts import PartWriter
from clipkiln.tasks.stage import batch_stage


@batch_stage
def write(workers: Workers, batch: Batch) -> dict[str, int]:
    """Stores the batch's samples and outcomes under `work/`, where a crash cannot lose them."""
    storage, limits = workers.storage, workers.pipeline.settings.shard
    if batch.parts is None:
        stamper = files.Stamper()
        for job in batch.jobs:
            reject_changed(job, stamper)
            job.apply_errors()
        batch.parts = PartWriter(storage, int(limits.max_mb * 1e6), limits.max_samples)
    with batch.costs.timing("write"):
        outcomes = [each for job in batch.jobs for each in write_samples(storage, job, batch.parts)]
        batch.parts.save()
        batch.outcomes = [(each.key, encode(each)) for each in (*outcomes, *batch.settled)]
        work.write_part(storage, (data for _, data in batch.outcomes))
    return {"records": len(outcomes), "samples": batch.kept_clips()}
