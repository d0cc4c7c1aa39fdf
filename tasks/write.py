from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.jobs import Made, Part, Sampled
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.store.index import Shard
from clipkiln.store.storage import Storage
from clipkiln.store.tars import write_shard
from clipkiln.tasks.stage import stage


@stage
def write(workshop: Workshop, sampled: Sampled, *made: list[Made]) -> Part:
    """Stores the batch's samples, so that a crash from here on does not lose them."""
    return workshop.write(sampled, *made)


@stage
def pack(storage: Storage, plan: ShardPlan) -> tuple[int, Shard]:
    """Copies stored samples into a shard."""
    return plan.number, write_shard(storage, plan.split, plan.places)
