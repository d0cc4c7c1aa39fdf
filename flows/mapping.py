"""What the flow asks of a runner: to map a task over batches, and another over shards."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from prefect import Task
from prefect.futures import PrefectFuture, as_completed

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan

T = TypeVar("T")


class Runner(Protocol):
    """Runs tasks side by side, and yields their results as they finish."""

    def map_batches(self, task: Task[Any, Part], batches: Iterable[Batch]) -> Iterator[Part]: ...

    def map_shards(self, task: Task[Any, T], plans: Iterable[ShardPlan]) -> Iterator[T]: ...


def results(futures: Iterable[PrefectFuture[T]], limit: Callable[[], int]) -> Iterator[T]:
    """Yields results as they finish, with at most `limit()` tasks in flight."""
    pending: list[PrefectFuture[T]] = []
    for future in futures:
        pending.append(future)
        while len(pending) >= limit():
            done = next(as_completed(pending))
            pending.remove(done)
            yield done.result()
    for done in as_completed(pending):
        yield done.result()
