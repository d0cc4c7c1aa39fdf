"""The write stage."""

import uuid

from clipkiln import files
from clipkiln.engine.batch.samples import SampleWriter
from clipkiln.engine.batch.stamps import reject_changed
from clipkiln.engine.batch.workers import Workers, discard_scratch
from clipkiln.engine.jobs import Batch
from clipkiln.store import outcomes, work
from clipkiln.store.storage import WORK
from clipkiln.tasks.stage import BatchStage


@BatchStage
def write(workers: Workers, batch: Batch) -> dict[str, int]:
    """Stores the batch's samples and outcomes under `work/`, where a crash cannot lose them.

    Which shard a sample belongs in is known only once all sizes are, so `pack` comes later.
    """
    storage, name = workers.storage, f"{WORK}/{uuid.uuid4().hex}"
    results: list[outcomes.Outcome] = []
    temporary, stamper = storage.temporary(), files.Stamper()
    with batch.costs.timing("write"):
        with open(temporary, "wb") as file:
            for job in batch.jobs:
                reject_changed(job, stamper)
                results += SampleWriter(storage, job, file, f"{name}.part").write()
            size = file.tell()
        storage.put(temporary, f"{name}.part")
        batch.part = work.write_part(storage, name, results)
    for job in batch.jobs:
        discard_scratch(job)
    return {"records": len(results), "samples": batch.kept_clips(), "bytes": size}
