"""One machine's worker processes and torch device, which all of its batches share."""

import itertools
import os
import queue
import shutil
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from clipkiln.engine.batch.asking import Asker
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import relay
from clipkiln.engine.worker.pool import WorkerPool
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.store.storage import Storage

if TYPE_CHECKING:
    from clipkiln.models.device import Device

Progress = Callable[[int, int], None]
"""Is told how many more records are done, and how many of those have failed."""


class WorkerLost(ClipkilnError):
    """A worker was killed from outside, as for lack of memory. Another try may succeed."""


class Call(NamedTuple):
    """`function(channel, job, *arguments)`, to be run in a worker. It returns the job."""

    function: Callable[..., Job]
    job: Job
    arguments: tuple[Hashable, ...] = ()
    listen: Callable[[Any], None] | None = None
    """Gets what the function sends meanwhile. By default, that is pictures for the device."""


class Workers:
    def __init__(self, pipeline: Pipeline, storage: Storage, count: int, retries: int = 2) -> None:
        """A job that loses more workers than `retries` is rejected."""
        self.pipeline, self.storage, self.count = pipeline, storage, count
        self.progress: Progress = lambda records, failed: None
        self._retries = retries
        self._pool = WorkerPool(pipeline, pipeline.settings.timeout)
        self._threads = ThreadPoolExecutor(count, "clipkiln-worker")
        self._waiting = queue.PriorityQueue[tuple[int, int, Call, Future[Job]]]()
        self._order = itertools.count()
        self._device: Device | None = None
        self._device_lock = threading.Lock()
        self.asker = Asker(pipeline, storage, self.device)

    def close(self) -> None:
        self.asker.close()
        self._pool.close()  # the calls that still wait then fail at once
        self._threads.shutdown(wait=False)
        if self._device is not None:
            self._device.close()

    def device(self) -> "Device":
        """Returns the torch device, and imports torch the first time."""
        with self._device_lock:
            if self._device is None:
                from clipkiln.models.device import Device

                self._device = Device(self.pipeline.settings.device)
            return self._device

    def run(
        self,
        batch: Batch,
        calls: Iterable[Call],
        urgent: bool = False,
        on_result: Callable[[Job], None] = lambda job: None,
    ) -> None:
        """Runs the calls, and adds each one's result to its job.

        A job whose worker crashes or hangs is rejected. If a worker is killed, WorkerLost is
        raised after the other calls, so that trying the stage again repeats only what was lost.
        """
        futures = {self.submit(call, urgent): call.job for call in calls}
        lost: dict[str, Job] = {}
        for future in as_completed(futures):
            job = futures[future]
            try:
                job.absorb(future.result())
                batch.costs.add(future.result().costs)
            except BadInput as death:
                if death.reason == "killed" and job.lost_workers < self._retries:
                    lost[job.key] = job
                    continue
                for pending in job.records:
                    if not pending.rejected:
                        pending.reject(death)
            on_result(job)
        for job in lost.values():
            job.lost_workers += 1
        if lost:
            raise WorkerLost(f"{len(lost)} of batch {batch.number}'s sources lost their worker.")

    def submit(self, call: Call, urgent: bool = False) -> Future[Job]:
        """Queues a call on a copy of its job. An `urgent` one goes ahead of all that are not."""
        scratch = os.path.join(self.storage.scratch(), call.job.key)
        os.makedirs(scratch, exist_ok=True)
        call.job.scratch = scratch
        copy = replace(call.job, members={}, answers=dict(call.job.answers), costs=Costs())
        future: Future[Job] = Future()
        self._waiting.put((0 if urgent else 1, next(self._order), call._replace(job=copy), future))
        self._threads.submit(self._run_next)
        return future

    def _run_next(self) -> None:
        _, _, (function, job, arguments, listen), future = self._waiting.get()
        receiver = relay.Receiver(self.pipeline, self.device, job.scratch)
        try:
            result = self._pool.call(function, job, *arguments, listen=listen or receiver.receive)
            result.members |= receiver.members
            result.costs.add(receiver.costs)
            future.set_result(result)
        except BaseException as error:  # noqa: BLE001 - raised again by whoever waits
            future.set_exception(error)


def discard_scratch(job: Job) -> None:
    """Deletes the job's downloads and its members' files."""
    if job.scratch:
        shutil.rmtree(job.scratch, ignore_errors=True)
