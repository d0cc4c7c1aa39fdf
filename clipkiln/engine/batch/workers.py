"""One machine's worker processes and torch device, which all of its batches share."""

import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from clipkiln.engine.batch.asking import Asker
from clipkiln.engine.batch.dispatch import Dispatcher, Rank
from clipkiln.engine.batch.turns import Turns
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import relay
from clipkiln.engine.worker.pool import WorkerPool, call_each
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.store.storage import Storage

if TYPE_CHECKING:
    from clipkiln.models.device import Device

T = TypeVar("T")

_FIRST: Rank = ()
_LOOK_SECONDS = 0.5
_WORTH_A_START = 200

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
    excerpt: Job | None = None
    """What the worker is sent in the job's place, if it needs only that."""


class Workers:
    def __init__(self, pipeline: Pipeline, storage: Storage, count: int, retries: int = 2) -> None:
        """A job that loses more workers than `retries` is rejected."""
        self.pipeline, self.storage, self.count = pipeline, storage, count
        self.progress: Progress = lambda records, failed: None
        self._retries = retries
        self._pool = WorkerPool(pipeline, pipeline.settings.timeout)
        self._dispatcher = Dispatcher(count)
        self._device: Device | None = None
        self._device_lock = threading.Lock()
        self.asker = Asker(pipeline, storage, self.device)
        self.turns = Turns(storage, pipeline.settings.shard)

    def close(self) -> None:
        self.turns.close()
        self.asker.close()
        self._pool.close()  # the calls that still wait then fail at once
        self._dispatcher.close()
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
        """Runs the calls, and adds each one's result to its job. `urgent` ones go ahead of others.

        A job whose worker crashes or hangs is rejected. If a worker is killed, WorkerLost is
        raised after the other calls, so that trying the stage again repeats only what was lost.
        """
        ranked = sorted(((_rank(batch, one.job, urgent), one) for one in calls), key=itemgetter(0))
        futures = {self.submit(call, rank): call.job for rank, call in ranked}
        lost: dict[str, Job] = {}
        for future in _as_completed(futures):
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

    def submit(self, call: Call, rank: Rank = _FIRST) -> Future[Job]:
        """Queues a call on a copy of its job."""
        job = call.job
        scratch = self._name_scratch(job)
        copy = call.excerpt or replace(job, answers=dict(job.answers))
        copy = replace(copy, scratch=scratch, members={}, costs=Costs())
        kind = None if call.listen else call.function
        return self._dispatcher.submit(rank, self._call, call._replace(job=copy), kind)

    def scratch(self, job: Job) -> str:
        """Returns the folder for the job's downloads and members, having made it."""
        os.makedirs(self._name_scratch(job), exist_ok=True)
        return job.scratch

    def hand_over(
        self,
        samples: int,
        function: Callable[..., T],
        *arguments: Any,
        report: Callable[[Any], None] | None = None,
    ) -> T:
        """Has a worker write or copy so many samples. `function` gets any `report` last.

        This thread does it instead if slow sources hold all workers, since a crash would lose what
        waits for them, or if there is too little to start a worker for.
        """
        if self._pool.started or samples >= _WORTH_A_START:
            future: Future[T] = self._dispatcher.submit(
                _FIRST, lambda _: [self._pool.apply(function, arguments, report)], None
            )
            patience_seconds = min(0.5 + samples / 10, 60)
            if wait([future], patience_seconds).done or not future.cancel():
                try:
                    return future.result()
                except BadInput:
                    raise WorkerLost(
                        "A worker died while it wrote samples, perhaps for memory. Build again, "
                        "or lower workers=."
                    ) from None
        return function(*arguments, report) if report else function(*arguments)

    def _name_scratch(self, job: Job) -> str:
        job.scratch = job.scratch or f"{self._scratch}/{job.key}"
        return job.scratch

    @functools.cached_property
    def _scratch(self) -> str:
        return self.storage.scratch()

    def _call(self, calls: list[Call]) -> list[Job]:
        receiver = relay.Receiver(self.pipeline, self.device)
        listen, sent = calls[0].listen or receiver.receive, [one[:3] for one in calls]
        results = self._pool.call(call_each, sent, listen=listen)
        for result in results:
            receiver.add_to(result)
        return results


def _as_completed(futures: Iterable[Future[T]]) -> Iterator[Future[T]]:
    """Looks only now and then, since waking a thread for each costs more than taking its result."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, _LOOK_SECONDS, FIRST_EXCEPTION)
        yield from done


def _rank(batch: Batch, job: Job, urgent: bool) -> Rank:
    """Puts much larger sources first, so that no core waits for one at the end."""
    size_class = (job.source_bytes >> 23).bit_length() // 2
    return 1 if urgent else 2, -size_class, batch.number
