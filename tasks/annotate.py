"""The annotate stage."""

from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.jobs import Batch
from clipkiln.engine.worker.measuring import measure_source, unmeasured
from clipkiln.tasks.stage import BatchStage


@BatchStage
def annotate(workers: Workers, batch: Batch) -> dict[str, int]:
    """Measures the clips whose scores are not stored, and drops each that a filter rejects."""
    before = batch.kept_clips()
    jobs = [job for job in batch.jobs if not job.blind and unmeasured(workers.pipeline, job)]
    workers.run(batch, (Call(measure_source, job) for job in jobs))
    return {"sources measured": len(jobs), "clips dropped": before - batch.kept_clips()}
