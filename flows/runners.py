"""Runners decide where the pipeline's batches and shards are made: here, or on Ray."""

import contextlib
import contextvars
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import Stage

T = TypeVar("T")


class Runner(Protocol):
    """Runs a stage many times side by side, and yields the results as they finish."""

    batch_size: int
    workers: int
    """How many there are in all."""

    def map_batches(self, stage: Stage[..., Part], batches: Iterable[Batch]) -> Iterator[Part]: ...

    def map_shards(self, stage: Stage[..., T], plans: Iterable[ShardPlan]) -> Iterator[T]: ...


@contextlib.contextmanager
def local_runner(run: Run) -> Iterator[Runner]:
    local = _LocalRunner(run)
    # Closing the workers first ends the stages that the threads would otherwise wait for.
    with local.threads, contextlib.closing(run.workers):
        yield local


def results(futures: Iterable[Any], limit: Callable[[], int]) -> Iterator[Any]:
    """Yields the futures' results as they finish, with at most `limit()` in flight."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    in_flight = 0
    for future in futures:
        future.add_done_callback(finished.put)
        in_flight += 1
        while in_flight >= limit():
            yield finished.get().result()
            in_flight -= 1
    for _ in range(in_flight):
        yield finished.get().result()


class _LocalRunner:
    def __init__(self, run: Run) -> None:
        self._run, self.workers = run, run.workers.count
        # Few enough that a crash loses little, yet tasks cost little.
        self.batch_size = max(8, min(run.changes.jobs // 10, 256))
        # Enough that every worker and request has a source waiting, even behind a slow one.
        asking = (each.concurrency or 1 for each in run.pipeline.curation.annotators)
        self._in_flight = 3 + 2 * max([run.workers.count, *asking]) // self.batch_size
        self.threads = ThreadPoolExecutor(self._in_flight, "clipkiln-stage")

    def map_batches(self, stage: Stage[..., Part], batches: Iterable[Batch]) -> Iterator[Part]:
        return self._map(stage, lambda: self._run.workers, batches, self._in_flight)

    def map_shards(self, stage: Stage[..., T], plans: Iterable[ShardPlan]) -> Iterator[T]:
        limit = min(self._in_flight, self._run.workers.count)
        return self._map(stage, self._run.storage, plans, limit)

    def _map(self, stage: Any, shared: Any, items: Iterable[Any], limit: int) -> Iterator[Any]:
        # The copied context makes each call a task of this flow run.
        futures = (
            self.threads.submit(contextvars.copy_context().run, stage, shared, item)
            for item in items
        )
        return results(futures, lambda: limit)
