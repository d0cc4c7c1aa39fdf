"""The first half of publishing: the shards."""

from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.store import descriptions, tars
from clipkiln.store.index import Shard
from clipkiln.store.storage import Storage
from clipkiln.tasks.stage import log, stage


@stage("pack-shard{plan.number}")
def pack(storage: Storage, plan: ShardPlan) -> tuple[ShardPlan, Shard]:
    """Makes a shard of stored samples."""
    temporary = storage.temporary()
    shard, metas = tars.make_shard(storage, plan.split, plan.places, temporary)
    storage.put(temporary, shard.url)
    descriptions.write(storage, shard, metas)
    log(f"{shard.url}: {shard.nsamples} samples, {shard.filesize} bytes")
    return plan, shard
