"""The pipeline, which every way of building runs.

scan -> compare -> [ sample -> annotate -> transform -> tokenize, pool -> write ] -> pack -> publish
-> export
"""

from collections.abc import Callable
from contextlib import AbstractContextManager

from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.run import Run
from clipkiln.fields.base import FileField
from clipkiln.flows.progress import ProgressBar
from clipkiln.flows.runners import Runner, local_runner
from clipkiln.store.work import PartsToPack
from clipkiln.tasks import in_prefect_run
from clipkiln.tasks.annotate import annotate
from clipkiln.tasks.dataset import compare, export, publish, scan
from clipkiln.tasks.pack import pack
from clipkiln.tasks.pool import pool
from clipkiln.tasks.sample import sample
from clipkiln.tasks.stage import stage
from clipkiln.tasks.tokenize import tokenize
from clipkiln.tasks.transform import transform
from clipkiln.tasks.write import write

Step = Callable[[Run], None]


def steps(run: Run) -> list[Step]:
    """Returns the run's steps, in order. After the last, `run.summary` is its result."""
    return [scan, compare, build_shards, publish, *([export] if run.settings.exports else [])]


def build_shards(run: Run) -> None:
    """Has the runner build each batch, and then pack the shards that have changed."""
    with ProgressBar(run.changes.pending, run.show_progress) as bar, _runner(run) as runner:
        run.workers.progress, run.workers.tally = bar.advance, bar.tally
        for batches in run.rounds(runner.batch_size, runner.workers):
            for part in runner.map_batches(build_batch, batches):
                run.add(part)
        run.plan_shards()
        parts = PartsToPack(run.storage, run.packing.loose)
        for plan, shard in runner.map_shards(pack, run.packing.plans()):
            run.written[plan.number] = shard
            parts.note_packed(plan.places, shard.url)


@stage("build_batch-{batch.number}", retried=False)
def build_batch(open_workers: Callable[[], Workers], batch: Batch) -> Part:
    """Takes one batch through its stages, which share scratch files and so one machine."""
    workers = open_workers()
    sample(workers, batch)
    if workers.pipeline.annotates:
        annotate(workers, batch)
    transform(workers, batch)
    tokenize(workers, batch)
    if workers.pipeline.fields_of(FileField):
        pool(workers, batch)
    write(workers, batch)
    return batch.written()


def _runner(run: Run) -> AbstractContextManager[Runner]:
    """A run with no batches, or with so little to do that it is no flow run, needs no cluster."""
    if run.settings.runner.name == "ray" and run.changes.jobs and in_prefect_run():
        from clipkiln.flows.ray.runner import ray_runner

        return ray_runner(run)
    return local_runner(run)
