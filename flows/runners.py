"""What the flow asks of a runner, and the runner that works on this machine."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from prefect.futures import PrefectFuture, as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.run import Run
from clipkiln.store.index import Shard
from clipkiln.tasks.batch import build_batch
from clipkiln.tasks.write import pack

T = TypeVar("T")


class Runner(Protocol):
    """Results come as they finish."""

    def build(self, batches: Iterable[Batch]) -> Iterator[Part]: ...

    def pack(self, plans: Iterable[ShardPlan]) -> Iterator[tuple[int, Shard]]: ...


class _Local:
    def __init__(self, run: Run, threads: ThreadPoolTaskRunner[Any]) -> None:
        self._run, self._threads = run, threads

    def build(self, batches: Iterable[Batch]) -> Iterator[Part]:
        workshop = self._run.workshop
        futures = (
            self._threads.submit(build_batch, {"open_workshop": lambda: workshop, "batch": batch})
            for batch in batches
        )
        return (part for part, *_ in results(futures, lambda: self._run.batches_in_flight))

    def pack(self, plans: Iterable[ShardPlan]) -> Iterator[tuple[int, Shard]]:
        storage = self._run.storage
        futures = (self._threads.submit(pack, {"storage": storage, "plan": one}) for one in plans)
        return results(futures, lambda: self._run.batches_in_flight)


@contextlib.contextmanager
def local_runner(run: Run) -> Iterator[Runner]:
    threads: ThreadPoolTaskRunner[Any] = ThreadPoolTaskRunner(run.batches_in_flight)
    # Closing the workshop first ends the tasks that the threads would otherwise wait for.
    with threads, contextlib.closing(run.workshop):
        yield _Local(run, threads)


def results(futures: Iterable[PrefectFuture[T]], limit: Callable[[], int]) -> Iterator[T]:
    """As they finish, with at most `limit()` submitted and unfinished."""
    pending: list[PrefectFuture[T]] = []
    for future in futures:
        pending.append(future)
        while len(pending) >= limit():
            done = next(as_completed(pending))
            pending.remove(done)
            yield done.result()
    for done in as_completed(pending):
        yield done.result()
