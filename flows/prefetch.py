"""Keeps the workers busy while Prefect's server starts. No task or flow knows of this."""

import copy
import itertools
import threading
from collections.abc import Hashable, Iterator
from concurrent.futures import Future

from clipkiln.engine.batch.dispatch import Rank
from clipkiln.engine.batch.stretches import encoding_calls
from clipkiln.engine.batch.workers import Call, Workers
from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Job
from clipkiln.engine.run import Run
from clipkiln.engine.worker.measuring import measure_source, unmeasured
from clipkiln.engine.worker.sampling import sample_source
from clipkiln.tasks.annotate import put_questions

_MOST_JOBS_A_WORKER = 400


class Prefetcher(Workers):
    """Workers that make a run's first calls ahead, until a task makes one of its own.

    A task that asks for one of those calls gets the result that is ready or under way.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(run.pipeline, run.storage, run.workers.count)
        self._jobs = iter(
            list(itertools.islice(run.ledger.jobs(), _MOST_JOBS_A_WORKER * self.count))
        )
        self._ahead: dict[Hashable, Future[Job]] = {}
        self._lock, self._stopped = threading.Lock(), False
        for _ in range(self.count):
            threading.Thread(target=self._prefetch, daemon=True).start()

    def submit(self, call: Call, rank: Rank = ()) -> Future[Job]:
        with self._lock:
            self._stopped = True
            return self._ahead.pop(_key(call), None) or super().submit(call, rank)

    def close(self) -> None:
        with self._lock:
            self._stopped = True
        super().close()

    def _prefetch(self) -> None:
        for job in self._jobs:
            self.asker.load([job])
            reuse.recall_all(self.pipeline, job)
            if not all(map(self._call_ahead, self._calls(job))):
                return

    def _calls(self, job: Job) -> Iterator[Call]:
        """Yields the job's first calls. Each must have its result before the next is asked for."""
        if not job.sampled:
            yield Call(sample_source, job)
        if unmeasured(self.pipeline, job):
            yield Call(measure_source, job)
        if not self.pipeline.curation.annotators:
            yield from encoding_calls(self.pipeline, job, self.count)
            return
        # Answers may drop clips, so it is too early to encode. The tasks find them with the asker.
        own = copy.deepcopy(job)
        self.asker.load([own])
        reuse.decide_answered(self.pipeline, own)
        yield from put_questions(self, own, 0, {})

    def _call_ahead(self, call: Call) -> bool:
        """Returns whether to go on. A failure is left for the task that asks for the call."""
        with self._lock:
            if self._stopped:
                return False
            future = super().submit(call)
            if call.listen is None:  # or its result is no use without what it sent
                self._ahead[_key(call)] = future
        if future.exception() is None:
            call.job.absorb(future.result())
        return future.exception() is None


def _key(call: Call) -> Hashable:
    return call.function, call.job.key, call.arguments
