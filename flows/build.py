"""The build flow, which is also the refresh."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from prefect import flow
from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from clipkiln.engine.run import Run
from clipkiln.engine.summary import Summary
from clipkiln.flows import artifacts
from clipkiln.flows.launch import prepared_run
from clipkiln.tasks.batch import build_batch
from clipkiln.tasks.publish import publish
from clipkiln.tasks.scan import scan
from clipkiln.tasks.write import pack

T = TypeVar("T")


@flow(name="clipkiln-build", persist_result=False)
def build_flow(settings: dict[str, Any]) -> Summary:
    """Builds or refreshes a dataset. `settings` holds the keys of `clipkiln build`, nested."""
    with prepared_run(settings) as run, artifacts.reporting(run) as report:
        scan(run)
        with _runner(run) as runner:
            workshop = run.workshop
            for batches in run.rounds():
                parts = (
                    runner.submit(build_batch, {"workshop": workshop, "batch": b}) for b in batches
                )
                for part in _results(parts, run.batches_in_flight):
                    report.advance(run.add(part))
            plans = run.layout.plans()
            shards = (runner.submit(pack, {"storage": run.storage, "plan": p}) for p in plans)
            run.written.update(_results(shards, run.batches_in_flight))
        summary = publish(run)
        report.finish(summary)
        return summary


@contextlib.contextmanager
def _runner(run: Run) -> Iterator[ThreadPoolTaskRunner[Any]]:
    runner: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(run.batches_in_flight)
    # Closing the workshop first ends the tasks that the runner would otherwise wait for.
    with runner, contextlib.closing(run.workshop):
        yield runner


def _results(futures: Iterable[PrefectFuture[T]], limit: int) -> Iterator[T]:
    """As they finish, with at most `limit` submitted and unfinished."""
    pending: list[PrefectFuture[T]] = []
    for future in futures:
        pending.append(future)
        if len(pending) == limit:
            done = next(as_completed(pending))
            pending.remove(done)
            yield done.result()
    for done in as_completed(pending):
        yield done.result()
