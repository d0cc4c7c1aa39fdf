"""The tokenize stage."""

from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.jobs import Batch
from clipkiln.fields.base import RecordField
from clipkiln.tasks.stage import batch_stage


@batch_stage
def tokenize(workers: Workers, batch: Batch) -> dict[str, int]:
    """Makes the stale members that come from text: captions, tokens, text embeddings.

    Each field gets the whole batch at once, in this process.
    """
    counts = {}
    for number, field in workers.pipeline.fields_of(RecordField).items():
        wanted = [
            (job, name, missing.clip.record(missing.pending.record))
            for job in batch.jobs
            for name, missing in job.missing([number]).items()
        ]
        counts[f"for {type(field).__name__}"] = len(wanted)
        if wanted:
            modelled = len(wanted) if field.on_device else 0
            workers.tally("text embeddings", modelled, 0)
            with batch.costs.timing("encode"):
                device = workers.device() if field.on_device else None
                encoded = field.encode_batch([record for _, _, record in wanted], device)
            for (job, name, _), members in zip(wanted, encoded, strict=True):
                job.members[name] = members
            workers.tally("text embeddings", 0, modelled)
    return counts
