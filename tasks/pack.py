"""The first half of publishing: the shards."""

from prefect import get_run_logger

from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.worker.writing import copy_samples
from clipkiln.store import descriptions, tars, work
from clipkiln.store.filling import Filling
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.tasks.stage import stage


@stage("pack-shard{plan.number}")
def pack(
    storage: Storage, plan: ShardPlan, workers: Workers | None = None
) -> tuple[ShardPlan, Shard]:
    """Makes a shard of stored samples, in one of the `workers` if there are any."""
    temporary = storage.temporary()
    arguments = (storage, plan.split, plan.places, temporary)
    if workers is None:
        shard, metas = tars.make_shard(*arguments)
    else:
        shard, metas = workers.hand_over(len(plan.places), tars.make_shard, *arguments)
    storage.put(temporary, shard.url)
    descriptions.write(storage, shard, metas)
    get_run_logger().info("%s: %d samples, %d bytes", shard.url, shard.nsamples, shard.filesize)
    return plan, shard


@stage("move")
def move(workers: Workers, split: str, places: list[Place], filling: Filling) -> Filling:
    """Appends to `filling` the samples of a part that was written ahead of its turn."""
    storage = workers.storage
    filling, moves = workers.hand_over(len(places), copy_samples, storage, split, places, filling)
    filling.save(storage)
    work.forward(storage, places[0].file, moves)
    return filling
