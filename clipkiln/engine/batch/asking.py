"""Puts one machine's questions to the annotators, and saves each answer as it arrives."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from clipkiln.annotations import answers
from clipkiln.annotations.answers import Answer
from clipkiln.annotations.base import Annotations, OpenDevice
from clipkiln.engine.jobs import Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.pool import Stopped
from clipkiln.errors import BadInput
from clipkiln.fields.members import Members, load
from clipkiln.store.outcomes import TRANSIENT_REASONS
from clipkiln.store.storage import Storage

_REMEMBERED = 10_000
_READERS = 16


class Asker:
    """Has a queue and threads for each annotator, which all of the machine's batches share."""

    def __init__(self, pipeline: Pipeline, storage: Storage, device: OpenDevice) -> None:
        self._annotators = pipeline.curation.annotators
        self._keeps_failures = not pipeline.settings.retry_failed
        self._storage, self._device = storage, device
        self._threads: dict[int, ThreadPoolExecutor] = {}
        self._recent: dict[str, Future[Answer]] = {}
        self._lock = threading.Lock()
        self._stop: Exception | None = None

    def close(self) -> None:
        """Asks nothing more. The answers that are under way are still saved."""
        self._stop = self._stop or Stopped("The build was stopped.")
        for threads in list(self._threads.values()):
            threads.shutdown(wait=False)

    def load(self, jobs: Iterable[Job]) -> None:
        """Gives each job the stored answers about its source, or about what that last held."""
        if self._annotators:
            with ThreadPoolExecutor(_READERS) as readers:
                list(readers.map(self._load, jobs))

    def _load(self, job: Job) -> None:
        earlier = (digest for old in job.previous for digest in list(old.files.values())[:1])
        identities = [annotator.identity for annotator in self._annotators]
        for digest in filter(None, [job.digest] if job.digest else set(earlier)):
            found = answers.load(self._storage, digest, identities).items()
            usable = {q: one for q, one in found if self._keeps_failures or not one.reason}
            job.answers = usable | job.answers

    def already_asked(self, questions: Iterable[str]) -> dict[str, Future[Answer]]:
        """Returns the answers to those that were just asked: for a copy, or ahead of the flow."""
        found = ((question, self._recent.get(question)) for question in questions)
        return {q: one for q, one in found if one and not (one.done() and one.exception())}

    def ask(
        self, number: int, digest: str, question: str, known: Annotations, pictures: Members
    ) -> Future[Answer]:
        with self._lock:
            if self._stop:
                raise self._stop
            if number not in self._threads:
                count = self._annotators[number].threads(self._device)
                self._threads[number] = ThreadPoolExecutor(count, "clipkiln-annotator")
            if not self.already_asked([question]):
                arguments = (number, digest, question, known, pictures)
                self._recent[question] = self._threads[number].submit(self._answer, *arguments)
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            return self._recent[question]

    def _answer(
        self, number: int, digest: str, question: str, known: Annotations, pictures: Members
    ) -> Answer:
        if self._stop:
            raise self._stop
        annotator, shown = self._annotators[number], list(load(pictures).values())
        try:
            answer = Answer(annotator.answer(known, shown, self._device))
        except BadInput as rejection:
            answer = Answer.of(rejection)
        except Exception as error:
            self._stop = error  # or each waiting question would find out again, slowly
            raise
        if answer.reason not in TRANSIENT_REASONS:
            answers.save(self._storage, digest, annotator.identity, {question: answer})
        return answer

    def merge(self, number: int, jobs: Sequence[Job]) -> None:
        """Merges the files of an annotator's answers about the sources that these jobs opened."""
        opened = (job for job in jobs if any(clip.plan for _, clip in job.clips()))
        for digest in {job.digest for job in opened if len(job.answers) > 1}:
            answers.merge(self._storage, digest, self._annotators[number].identity)
