"""The build flow, which is also the refresh.

scan -> compare -> [ sample -> annotate -> transform -> tokenize, pool -> write ] -> pack -> publish
-> export
"""

from collections.abc import Callable
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.summary import Summary
from clipkiln.fields.base import FileField
from clipkiln.flows.artifacts import reporting
from clipkiln.flows.runners import open_runner
from clipkiln.flows.runs import run_for
from clipkiln.store.work import PartsToPack
from clipkiln.tasks.annotate import annotate
from clipkiln.tasks.compare import compare
from clipkiln.tasks.export import export
from clipkiln.tasks.pack import pack
from clipkiln.tasks.pool import pool
from clipkiln.tasks.publish import publish
from clipkiln.tasks.sample import sample
from clipkiln.tasks.scan import scan
from clipkiln.tasks.tokenize import tokenize
from clipkiln.tasks.transform import transform
from clipkiln.tasks.write import write


@flow(name="clipkiln-build", persist_result=False)
def build_flow(settings: dict[str, Any]) -> Summary:
    """Builds or refreshes a dataset. `settings` holds the keys of `clipkiln build`, nested."""
    with run_for(settings) as run, reporting(run) as report:
        scan(run)
        compare(run)
        with open_runner(run) as runner:
            for batches in run.rounds():
                for part in runner.map_batches(build_batch, batches):
                    run.add(part)
                    report.advance(part.records)
            run.plan_shards()
            parts = PartsToPack(run.storage, run.packing.loose)
            for plan, shard in runner.map_shards(pack, run.packing.plans()):
                run.written[plan.number] = shard
                parts.note_packed(plan.places, shard.url)
        summary = publish(run)
        if run.settings.exports:
            summary = export(run, summary)
        report.finish(summary)
        return summary


@task(task_run_name="build_batch-{batch.number}", cache_policy=NO_CACHE, persist_result=False)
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
