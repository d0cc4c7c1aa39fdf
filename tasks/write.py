"""The write stage."""

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.batch.stamps import reject_changed
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.jobs import Batch
from clipkiln.engine.worker.writing import write_samples
from clipkiln.store import work
from clipkiln.tasks.stage import BatchStage


@BatchStage
def write(workers: Workers, batch: Batch) -> dict[str, int]:
    """Stores the batch's samples and outcomes under `work/`, where a crash cannot lose them.

    In a local build they follow the last batch's, just as they will lie in the shards.
    """
    storage, writing, stamper = workers.storage, batch.writing, files.Stamper()
    for job in batch.jobs:
        reject_changed(job, stamper)
        job.apply_errors()
        job.spool_large_members(workers.scratch)
    jobs, clips = [replace(job, probe=None, answers={}) for job in batch.jobs], batch.kept_clips()
    filling = workers.turns.begin(writing)
    with batch.costs.timing("write"):
        arguments = (storage, jobs, filling, writing.samples)
        outcomes = workers.hand_over(clips, write_samples, *arguments, report=writing.advance)
        (writing.filling or filling).save(storage)
        writing.outcomes = work.write_part(storage, outcomes)
    return {
        "records": sum(len(job.records) for job in jobs),
        "samples": clips,
        "bytes": sum(sample.place.size for sample in writing.samples.values()),
    }
