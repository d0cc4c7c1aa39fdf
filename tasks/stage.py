"""Makes Prefect tasks of the stages: their names, their retries and their log lines."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from clipkiln.engine.batch.workers import WorkerLost, Workers
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch
from clipkiln.errors import CANNOT_WRITE
from clipkiln.util.wording import counted

if TYPE_CHECKING:
    from prefect import State, Task

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = [0.5, 2.0, 8.0]
_LASTING = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)


def stage(run_name: str) -> Callable[[Callable[P, R]], "Task[P, R]"]:
    """Makes a task that is retried, with back-off, after a fault that may pass.

    `run_name` may hold the task's parameters in braces. Nothing is cached or persisted, since
    the store alone decides what is done.
    """
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    return task(
        task_run_name=run_name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_may_pass,
    )


def _may_pass(task: Any, task_run: Any, state: "State[Any]") -> bool:
    """Whether a task failed on storage or a lost worker, and not on bad input or a full disk."""
    error = state.result(raise_on_failure=False)
    if isinstance(error, OSError):
        return not isinstance(error, _LASTING) and error.errno not in CANNOT_WRITE
    return isinstance(error, WorkerLost)


class BatchStage:
    """Makes a task of a function that works on a batch in place, and returns counts to log.

    The function skips what the batch already has, so a retry repeats only what was lost. It is
    kept as `work`, which `clipkiln plan` calls without paying for Prefect's import.
    """

    def __init__(self, work: Callable[[Workers, Batch], Mapping[str, int]]) -> None:
        self.work = work
        self.__module__ = work.__module__

    def __call__(self, workers: Workers, batch: Batch) -> None:
        self._task(workers, batch)

    def __reduce__(self) -> str:
        return self.work.__name__  # Ray's nodes import it by name

    @functools.cached_property
    def _task(self) -> "Task[[Workers, Batch], None]":
        from prefect import get_run_logger

        def run(workers: Workers, batch: Batch) -> None:
            before, batch.costs = batch.costs, Costs()
            try:
                counts = self.work(workers, batch)
                get_run_logger().info(
                    "Batch %d: %s; %s", batch.number, counted(counts), batch.costs
                )
            finally:
                batch.costs.add(before)

        run.__name__, run.__qualname__ = self.work.__name__, self.work.__qualname__
        run.__doc__ = self.work.__doc__
        return stage(f"{run.__name__}-batch{{batch.number}}")(run)
