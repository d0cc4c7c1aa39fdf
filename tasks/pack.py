"""The first half of publishing: the shards."""

from prefect import get_run_logger

from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.store.descriptions import write_described_shard
from clipkiln.store.index import Shard
from clipkiln.store.storage import Storage
from clipkiln.tasks.stage import stage


@stage("pack-shard{plan.number}")
def pack(storage: Storage, plan: ShardPlan) -> tuple[int, Shard]:
    """Copies stored samples into a shard, and returns it with the plan's number."""
    shard = write_described_shard(storage, plan.split, plan.places)
    get_run_logger().info("%s: %d samples, %d bytes", shard.url, shard.nsamples, shard.filesize)
    return plan.number, shard
