"""The runner that hands batches and shards to Ray. Nodes write; only file names come back."""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import ray
from prefect.context import SettingsContext, get_settings_context
from prefect_ray import RayTaskRunner  # type: ignore[import-untyped, unused-ignore]
from prefect_ray.context import remote_options  # type: ignore[import-untyped, unused-ignore]
from ray.exceptions import RayError, RayTaskError

from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish.packing import ShardPlan
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError
from clipkiln.flows.ray.cluster import Cluster, connected
from clipkiln.flows.ray.nodes import WorkersFactory
from clipkiln.flows.runners import Runner, T, results
from clipkiln.tasks.stage import Stage

_RETRIES = 5
_RECOUNT_SECONDS = 10
_MOST_SOURCES = 1024
"""In one batch. Each batch costs the Prefect server about a tenth of a second."""


@contextlib.contextmanager
def ray_runner(run: Run) -> Iterator[Runner]:
    with (
        connected(run.settings, run.workers.count) as cluster,
        RayTaskRunner() as tasks,
        _settings_serialized_once(),
    ):
        plan = WorkersFactory(run.outside.screening, run.storage, run.settings.runner.cpus)
        cluster.check(plan, _first_source(run))
        runner = _Ray(run, cluster, tasks, plan)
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


def _settings_serialized_once() -> SettingsContext:
    """Prefect would do that for each task, at a greater cost than all else in sending one."""
    current = get_settings_context()
    serialized = current.serialize()

    class Serialized(SettingsContext):
        def serialize(self, include_secrets: bool = True) -> dict[str, Any]:
            return serialized if include_secrets else super().serialize(include_secrets)

    return Serialized(profile=current.profile, settings=current.settings)


def _first_source(run: Run) -> str | None:
    return next((path for job in run.ledger.jobs() for path in job.records[0].stamps), None)


class _Ray:
    def __init__(self, run: Run, cluster: Cluster, tasks: Any, plan: WorkersFactory) -> None:
        self._run, self._cluster, self._tasks = run, cluster, tasks
        self._plan = ray.put(plan)  # it holds the tokenizer, and is sent to each node once
        self._unfinished: list[Any] = []
        self._slots, self._counted = cluster.slots(), time.monotonic()
        cpus, share = run.settings.runner.cpus, math.ceil(run.changes.jobs / (4 * self._slots))
        self.workers = self._slots * cpus
        self.batch_size = max(4 * cpus, min(share, max(8, run.changes.jobs // 10), _MOST_SOURCES))

    def map_batches(self, stage: Stage[..., Part], batches: Iterable[Batch]) -> Iterator[Part]:
        futures = (
            self._submit(stage, self._cluster.request, open_workers=self._plan, batch=batch)
            for batch in batches
        )
        for part in results(futures, self._in_flight):
            self._run.workers.progress(len(part.outcomes) + len(part.repeats), part.failed)
            yield part

    def map_shards(self, stage: Stage[..., T], plans: Iterable[ShardPlan]) -> Iterator[T]:
        futures = (
            self._submit(stage, {"num_cpus": 1}, storage=self._run.storage, plan=plan)
            for plan in plans
        )
        return results(futures, self._in_flight)

    def cancel(self) -> None:
        """Ends unfinished tasks, which would go on writing in a Ray session that outlives us."""
        for task in self._unfinished:
            with contextlib.suppress(RayError, ConnectionError):
                ray.cancel(task, force=True)

    def _in_flight(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:  # nodes come and go
            self._slots, self._counted = max(1, self._cluster.slots()), time.monotonic()
        return self._run.settings.runner.in_flight or 2 * self._slots

    def _submit(self, stage: Stage[..., Any], request: dict[str, Any], **parameters: Any) -> Any:
        # Without max_calls, Ray ends a GPU task's process, and the next would load the models anew.
        options = {
            "max_retries": _RETRIES,
            "max_calls": 0,
            "runtime_env": self._cluster.environment,
        }
        with remote_options(**request, **options):
            future = self._tasks.submit(stage.task, parameters)
        known = [*self._unfinished, future.wrapped_future]
        self._unfinished = ray.wait(known, num_returns=len(known), timeout=0, fetch_local=False)[1]
        return future
