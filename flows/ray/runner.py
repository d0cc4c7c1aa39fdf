"""The runner that hands batches and shards to Ray. Nodes write; only file names come back."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import ray
from prefect import Task
from prefect_ray import RayTaskRunner  # type: ignore[import-untyped, unused-ignore]
from prefect_ray.context import remote_options  # type: ignore[import-untyped, unused-ignore]
from ray.exceptions import RayError, RayTaskError

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError
from clipkiln.flows.progress import ProgressBar
from clipkiln.flows.ray.cluster import Cluster, connected
from clipkiln.flows.ray.nodes import WorkshopPlan
from clipkiln.flows.runners import Runner, results
from clipkiln.store.index import Shard
from clipkiln.tasks.batch import build_batch
from clipkiln.tasks.write import pack

_RETRIES = 5
_RECOUNT_SECONDS = 10


@contextlib.contextmanager
def ray_runner(run: Run) -> Iterator[Runner]:
    with connected(run.settings, run.workers) as cluster, RayTaskRunner() as tasks:
        plan = WorkshopPlan(run.pipeline, run.storage, run.settings.runner.cpus)
        cluster.check(plan, _first_source(run))
        with ProgressBar(run.changes.pending) as bar:
            runner = _Ray(run, cluster, tasks, plan, bar)
            try:
                yield runner
            except RayTaskError:
                raise  # a bug
            except RayError as error:
                raise ClipkilnError(
                    f"Ray gave up on a task ({type(error).__name__}): its workers or nodes keep "
                    "dying, perhaps for memory. Check the cluster, or raise runner.cpus so that "
                    "fewer run at once, and build again: finished batches are kept."
                ) from None
            finally:
                runner.cancel()


def _first_source(run: Run) -> str | None:
    jobs = (job for batch in itertools.islice(run.workspace.batches(1), 1) for job in batch.jobs)
    return next((path for job in jobs for path in job.items[0].stamps), None)


class _Ray:
    def __init__(
        self, run: Run, cluster: Cluster, tasks: Any, plan: WorkshopPlan, bar: ProgressBar
    ) -> None:
        self._run, self._cluster, self._tasks = run, cluster, tasks
        self._plan = ray.put(plan)  # it holds the tokenizer, and is sent to each node once
        self._bar: ProgressBar | None = bar
        self._numbers = itertools.count()
        self._unfinished: list[Any] = []
        self._slots, self._counted = cluster.slots(), time.monotonic()

    def build(self, batches: Iterable[Batch]) -> Iterator[Part]:
        futures = (
            self._submit(build_batch, self._cluster.request, open_workshop=self._plan, batch=batch)
            for batch in self._divided(batches)
        )
        for part, records, failed in results(futures, self._in_flight):
            if self._bar is not None:
                self._bar.advance(records, failed)
            yield part
        self._bar = None  # its total was that of the first round

    def pack(self, plans: Iterable[ShardPlan]) -> Iterator[tuple[int, Shard]]:
        futures = (
            self._submit(pack, {"num_cpus": 1}, storage=self._run.storage, plan=plan)
            for plan in plans
        )
        return results(futures, self._in_flight)

    def cancel(self) -> None:
        """So that none goes on writing where the caller's own Ray session outlives the build."""
        for task in self._unfinished:
            with contextlib.suppress(RayError, ConnectionError):
                ray.cancel(task, force=True)

    def _divided(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The run's batches suit one machine, and would leave most of a cluster idle."""
        fair = math.ceil(self._run.changes.jobs / (4 * self._slots))
        size = max(fair, 4 * self._run.settings.runner.cpus)
        for batch in batches:
            for start in range(0, len(batch.jobs), size):
                yield Batch(next(self._numbers), batch.jobs[start : start + size])

    def _in_flight(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:  # nodes come and go
            self._slots, self._counted = max(1, self._cluster.slots()), time.monotonic()
        return self._run.settings.runner.in_flight or 2 * self._slots

    def _submit(self, task: Task[..., Any], request: dict[str, Any], **parameters: Any) -> Any:
        with remote_options(**request, max_retries=_RETRIES, runtime_env=self._cluster.environment):
            future = self._tasks.submit(task, parameters)
        known = [*self._unfinished, future.wrapped_future]
        self._unfinished = ray.wait(known, num_returns=len(known), timeout=0, fetch_local=False)[1]
        return future
