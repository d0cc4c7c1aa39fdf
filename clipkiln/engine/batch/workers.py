"""One machine's worker processes and torch device, which all of its batches share."""

import functools
import heapq
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.batch.annotating import AnnotatorPool
from clipkiln.engine.batch.stamps import changed_files
from clipkiln.engine.compare import staleness
from clipkiln.engine.compare.screening import Screening
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch, Job
from clipkiln.engine.worker import relay
from clipkiln.engine.worker.pool import WorkerPool
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.records import Rejection
from clipkiln.store import answers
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
    arguments: tuple[Any, ...] = ()
    needs_records: bool = True
    """Without this, the worker is sent only what opens the job's source."""


class Workers:
    """The only scheduler: whenever a worker is free, it gets the waiting call that ranks first."""

    def __init__(
        self, screening: Screening, storage: Storage, count: int, retries: int = 2
    ) -> None:
        """A job that loses more workers than `retries` is rejected."""
        self.pipeline = pipeline = screening.pipeline
        self.storage, self.count = storage, count
        self._screening, self._stamper_lock = screening, threading.Lock()
        self.progress: Progress = lambda records, failed: None
        self.tally: Callable[[str, int, int], None] = lambda work, due, done: None
        """Is told, for a kind of work on single clips, how many more are due and are done."""
        self.annotators = AnnotatorPool(pipeline, storage, self.device)
        self._retries = retries
        self._pool = WorkerPool(pipeline, pipeline.settings.timeout)
        self._threads = ThreadPoolExecutor(count, "clipkiln-worker")
        self._waiting: list[tuple[tuple[int, ...], Call, Future[Job]]] = []
        self._order, self._queue_lock = itertools.count(), threading.Lock()
        self._device: Device | None = None
        self._device_lock = threading.Lock()

    def start(self, count: int) -> None:
        """Starts up to `count` worker processes now, instead of at their first calls."""
        for _ in range(min(count, self.count)):
            self._threads.submit(self._pool.call, id)

    def close(self) -> None:
        self.annotators.close()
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

    def counting(self, work: str, jobs: int) -> Callable[[Job], None]:
        """Adds long calls to the progress that is shown, and returns their `on_result`."""
        self.tally(work, jobs, 0)
        return lambda job: self.tally(work, 0, 1)

    def make_jobs(self, batch: Batch) -> None:
        """Turns the batch's rows into jobs, and settles the records that need none."""
        repeats: list[Rejection] = []
        with self._stamper_lock:
            sources = list(self._screening.records(batch.rows, self._stamper, repeats.append))
        live = ([each for each in records if not each.rejected] for _, records in sources)
        jobs = [job for records in live for job in self._screening.jobs(records)]
        settled = [each.outcome for _, records in sources for each in records if each.rejected]
        staleness.recall(self.pipeline, self.storage, jobs)
        batch.jobs, batch.rows, batch.settled, batch.repeats = jobs, [], settled, repeats
        self.progress(len(settled) + len(repeats), sum(each.status == "failed" for each in settled))

    @functools.cached_property
    def _stamper(self) -> files.Stamper:
        """All batches share it, and so the listings of buckets."""
        return files.Stamper()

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
        lost: dict[str, Job] = {}
        futures = self._queue(batch, list(calls), urgent)
        for future in as_completed(futures):
            job = futures.pop(future)
            try:
                result = future.result()
            except BadInput as death:
                if death.reason == "killed" and job.lost_workers < self._retries:
                    lost[job.key] = job
                    continue
                for pending in job.records:
                    if not pending.rejected:
                        pending.reject(death)
            else:
                job.absorb(result)
                batch.costs.add(result.costs)
            on_result(job)
        for job in lost.values():
            job.lost_workers += 1
        if lost:
            raise WorkerLost(f"{len(lost)} of batch {batch.number}'s sources lost their worker.")

    @functools.cached_property
    def _scratch(self) -> str:
        return self.storage.scratch()

    def _queue(self, batch: Batch, calls: list[Call], urgent: bool) -> dict[Future[Job], Job]:
        """Queues each call on a copy of its job."""
        futures = {}
        with self._queue_lock:
            for call in calls:
                job, future = call.job, Future[Job]()
                job.scratch = job.scratch or f"{self._scratch}/{job.key}"
                copy = replace(job, members={}, costs=Costs())
                if not call.needs_records:
                    first = [job.records[0].without_clips()]
                    copy = replace(copy, records=first, previous=[], answers=answers.Answers())
                # Much larger sources go first, so that no core waits for one at the end.
                size_class = (job.source_bytes >> 23).bit_length() // 2
                rank = (not urgent, -size_class, batch.number, next(self._order))
                heapq.heappush(self._waiting, (rank, call._replace(job=copy), future))
                self._threads.submit(self._make_next_call)
                futures[future] = job
        return futures

    def _make_next_call(self) -> None:
        with self._queue_lock:
            _, call, future = heapq.heappop(self._waiting)
        try:
            receiver = relay.Receiver(self.pipeline, self.device, call.job.scratch)
            job = self._pool.call(call.function, call.job, *call.arguments, listen=receiver.receive)
            job.members |= receiver.members
            job.costs.add(receiver.costs)
            if job.analysed.by_key and not changed_files(job):
                answers.save(self.storage, job.digest, answers.ANALYSIS, job.analysed)
            future.set_result(job)
        except BaseException as error:  # noqa: BLE001 - raised again by whoever waits
            future.set_exception(error)
