"""Runs the annotators that need the device or a server, and saves each answer as it arrives."""

import copy
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from clipkiln.annotations.base import Annotator, Clip
from clipkiln.annotations.curation import Annotations
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.pool import Stopped
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.members import Members, load
from clipkiln.store import answers
from clipkiln.store.answers import Answer, Question
from clipkiln.store.outcomes import TRANSIENT_REASONS
from clipkiln.store.storage import Storage

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_REMEMBERED = 10_000


class AnnotatorPool:
    """Has a queue and threads for each annotator, which all of the machine's batches share."""

    def __init__(
        self, pipeline: Pipeline, storage: Storage, device: Callable[[], "Device"]
    ) -> None:
        self._curation, self._storage, self._device = pipeline.curation, storage, device
        self._threads: dict[int, ThreadPoolExecutor] = {}
        self._copies: dict[int, dict[int, Annotator]] = {}
        """Each annotator's loaded copies, by the id of the thread that calls them."""
        self._recent: dict[Question, Future[Answer]] = {}
        self._lock = threading.Lock()
        self._stop: Exception | None = None

    def close(self) -> None:
        """Asks nothing more. The answers that are under way are still saved."""
        self._stop = self._stop or Stopped("The build was stopped.")
        for threads in list(self._threads.values()):
            threads.shutdown(wait=False)

    def already_asked(self, question: Question) -> Future[Answer] | None:
        """Returns the answer to a question that was just asked about a copy of the source."""
        found = self._recent.get(question)
        return None if found is None or (found.done() and found.exception()) else found

    def ask(
        self, number: int, digest: str, question: Question, known: Annotations, inputs: Members
    ) -> Future[Answer]:
        """Queues a question for the annotator with this number, about the source with `digest`."""
        with self._lock:
            if self._stop:
                raise self._stop
            if number not in self._threads:
                count = self._curation.annotators[number].concurrency
                threads = count or len(self._device().processors)
                self._threads[number] = ThreadPoolExecutor(threads, "clipkiln-annotator")
            if not self.already_asked(question):
                arguments = (number, digest, question, known, inputs)
                self._recent[question] = self._threads[number].submit(self._answer, *arguments)
            if len(self._recent) > _REMEMBERED:
                del self._recent[next(iter(self._recent))]
            return self._recent[question]

    def _answer(
        self, number: int, digest: str, question: Question, known: Annotations, inputs: Members
    ) -> Answer:
        if self._stop:
            raise self._stop
        try:
            annotator = self._loaded(number)
            # An answer is kept under what the annotator says that it reads, so it gets no more.
            caption = (known.caption or "") if "caption" in annotator.reads else None
            clip = Clip(load(inputs), caption, known.embedding, self._device)
            answer = Answer(_plain_values(annotator, annotator.annotate(clip)))
        except BadInput as rejection:
            answer = Answer.of(rejection)
        except Exception as error:
            self._stop = error  # or each waiting question would find out again, slowly
            raise
        if answer.reason not in TRANSIENT_REASONS:
            identity = self._curation.identities[number]
            answers.save(self._storage, digest, identity, [(question, answer)])
        return answer

    def _loaded(self, number: int) -> Annotator:
        """Returns the annotator for this thread, with its model on the thread's own processor."""
        annotator, thread = self._curation.annotators[number], threading.get_ident()
        if annotator.concurrency:
            return annotator
        copies = self._copies.setdefault(number, {})
        if thread not in copies:
            with self._device().alone():  # so also one thread at a time
                own = copy.deepcopy(annotator)
                own.load(str(self._device().processors[len(copies)]))
                copies[thread] = own
        return copies[thread]


def _plain_values(annotator: Annotator, values: Any) -> dict[str, Any]:
    """Checks what an annotator has returned, and turns NumPy's scalars into Python's."""
    name = type(annotator).__name__
    if not hasattr(values, "items"):
        raise UsageError(f"{name}.annotate returned {values!r:.60}. Return a dict of named values.")
    plain = {str(k): v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
    for column, value in plain.items():
        kinds = bytes if column == "embedding" else bool | int | float | str | None
        if not isinstance(value, kinds):
            raise UsageError(
                f"{name} gave {column} a {type(value).__name__}. Give a number, a boolean or text."
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise BadInput("bad_score", f"its {column} is {value}. Make the score finite.")
    return plain
