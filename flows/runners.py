"""Chooses the runner, and holds the one that works on this machine."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from prefect import Task
from prefect.task_runners import ThreadPoolTaskRunner

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.run import Run
from clipkiln.flows.mapping import Runner, T, results
from clipkiln.tasks.pack import move


def open_runner(run: Run) -> AbstractContextManager[Runner]:
    if run.settings.runner.name == "local":
        return _local_runner(run)
    from clipkiln.flows.ray.runner import ray_runner

    return ray_runner(run)


@contextlib.contextmanager
def _local_runner(run: Run) -> Iterator[Runner]:
    runner = _Local(run)
    # Closing the workers first ends the tasks that the threads would otherwise wait for.
    with runner.threads, contextlib.closing(run.workers):
        yield runner


class _Local:
    def __init__(self, run: Run) -> None:
        self._run = run
        # Enough that every worker and request has a source waiting, even behind a slow one.
        asking = (one.concurrency for one in run.pipeline.curation.annotators)
        self._in_flight = 3 + 2 * max([run.workers.count, *asking]) // run.batch_size
        self.threads: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(self._in_flight)

    def map_batches(self, task: Task[Any, Part], batches: Iterable[Batch]) -> Iterator[Part]:
        workers = self._run.workers
        if not workers.storage.is_local:  # a file in a bucket cannot grow
            return self._as_they_finish(task, batches)
        parts = self._as_they_finish(task, workers.turns.line_up(batches))
        return workers.turns.in_order(parts, functools.partial(move, workers))

    def _as_they_finish(self, task: Task[Any, Part], batches: Iterable[Batch]) -> Iterator[Part]:
        shared = {"open_workers": lambda: self._run.workers}
        futures = (self.threads.submit(task, shared | {"batch": batch}) for batch in batches)
        return results(futures, lambda: self._in_flight)

    def map_shards(self, task: Task[Any, T], plans: Iterable[ShardPlan]) -> Iterator[T]:
        workers = self._run.workers
        shared = {"storage": workers.storage, "workers": workers}
        futures = (self.threads.submit(task, shared | {"plan": plan}) for plan in plans)
        return results(futures, lambda: min(self._in_flight, workers.count))
