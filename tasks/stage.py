"""Makes stages of functions: Prefect tasks inside a flow run, and plain calls outside one."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

from clipkiln.engine.batch.workers import WorkerLost, Workers
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch
from clipkiln.errors import CANNOT_WRITE
from clipkiln.tasks import in_prefect_run
from clipkiln.util.wording import counted, printable

if TYPE_CHECKING:
    from prefect import Task

P = ParamSpec("P")
R = TypeVar("R")

_RETRY_SECONDS = (0.5, 2.0, 8.0)
_LASTING = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)


class Stage(Generic[P, R]):
    """A step of the pipeline. It is tried again, with back-off, after a fault that may pass.

    `run_name` may hold the function's parameters in braces. Prefect caches and persists nothing,
    since the store alone decides what is done.
    """

    def __init__(self, function: Callable[P, R], run_name: str = "", retried: bool = True) -> None:
        self.function, self.__name__ = function, function.__name__
        self.__module__ = function.__module__
        self._run_name = run_name or function.__name__
        self._delays = list(_RETRY_SECONDS) if retried else []

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        if in_prefect_run():
            return self.task(*arguments, **named)
        for delay in self._delays:
            try:
                return self.function(*arguments, **named)
            except (OSError, WorkerLost) as error:
                if not _may_pass(error):
                    raise
            time.sleep(delay)
        return self.function(*arguments, **named)

    def __reduce__(self) -> str:
        return self.__name__  # Ray's nodes import it by name

    @functools.cached_property
    def task(self) -> "Task[P, R]":
        from prefect import Task
        from prefect.cache_policies import NO_CACHE

        return Task(
            self.function,
            task_run_name=self._run_name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(self._delays),
            retry_delay_seconds=self._delays or None,
            retry_condition_fn=lambda task, task_run, state: _may_pass(
                state.result(raise_on_failure=False)
            ),
        )


def stage(run_name: str = "", retried: bool = True) -> Callable[[Callable[P, R]], Stage[P, R]]:
    return lambda function: Stage(function, run_name, retried)


def batch_stage(
    work: Callable[[Workers, Batch], Mapping[str, int]],
) -> Stage[[Workers, Batch], None]:
    """Makes a stage of a function that works on a batch in place, and returns counts to log.

    The function skips what the batch already has, so a retry repeats only what was lost.
    """

    @functools.wraps(work)
    def logged(workers: Workers, batch: Batch) -> None:
        before, batch.costs = batch.costs, Costs()
        try:
            log(f"Batch {batch.number}: {counted(work(workers, batch))}; {batch.costs}")
        finally:
            batch.costs.add(before)

    return Stage(logged, f"{work.__name__}-batch{{batch.number}}")


def log(*lines: object) -> None:
    """Adds to the log of the Prefect run, if there is one."""
    if in_prefect_run():
        from prefect import get_run_logger

        get_run_logger().info("%s", printable(*lines))


def _may_pass(error: object) -> bool:
    """Whether a stage failed on storage or a lost worker, and not on bad input or a full disk."""
    if isinstance(error, OSError):
        return not isinstance(error, _LASTING) and error.errno not in CANNOT_WRITE
    return isinstance(error, WorkerLost)
