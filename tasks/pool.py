"""The pool stage."""

from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.jobs import Batch
from clipkiln.engine.worker.encoding import encode_files
from clipkiln.fields.base import FileField
from clipkiln.tasks.stage import batch_stage


@batch_stage
def pool(workers: Workers, batch: Batch) -> dict[str, int]:
    """Makes the stale members that come from other files, such as pooled features."""
    fields = workers.pipeline.fields_of(FileField)
    calls = [
        Call(encode_files, job, (missing,), needs_records=False)
        for job in batch.jobs
        if (missing := job.missing(fields))
    ]
    workers.run(batch, calls)
    return {"sources": len(calls)}
