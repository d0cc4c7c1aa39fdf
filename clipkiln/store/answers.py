"""Keeps the annotators' answers with the dataset, in a folder for each source's content.

An answer is saved as a file of its own the moment it arrives, and those of a source are merged
later. No file is ever changed, so machines need neither an index nor a lock.
"""

import contextlib
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from clipkiln.errors import BadInput, Filtered
from clipkiln.store import upgrade
from clipkiln.store.storage import Storage
from clipkiln.store.views import View

FOLDER = "annotations"
ANALYSIS = "analysis"
"""The name under which all that workers find out about a source is kept."""


class Question(msgspec.Struct, frozen=True):
    key: str
    """The fingerprint of the annotator's settings, and of the clip's source and frames."""
    view: View | None = None
    """None if the answer does not depend on the picture."""


class Answer(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    value: Any = None
    reason: str = ""
    """With `message`, why the annotator left the clip out; empty if it did not."""
    message: str = ""
    filtered: bool = False
    view: View | None = None

    @classmethod
    def of(cls, error: BadInput) -> "Answer":
        return cls(None, error.reason, error.message, isinstance(error, Filtered))

    def error(self) -> BadInput:
        return (Filtered if self.filtered else BadInput)(self.reason, self.message)


class Answers(msgspec.Struct):
    """Answers about one source."""

    by_key: dict[str, dict[View | None, Answer]] = {}

    def __iter__(self) -> Iterator[tuple[Question, Answer]]:
        for key, views in self.by_key.items():
            yield from ((Question(key, view), answer) for view, answer in views.items())

    def get(self, question: Question) -> Answer | None:
        """Returns the answer for the question's view, or else for one that is nearly the same."""
        known, wanted = self.by_key.get(question.key, {}), question.view
        if wanted is None or wanted in known:
            return known.get(wanted)
        for view, answer in known.items():
            if view and view.is_like(wanted):
                return answer
        holds = upgrade.whole_picture_answer_holds(wanted.area, wanted.flipped)
        return known.get(None) if holds else None

    def update(self, answers: Iterable[tuple[Question, Answer]]) -> None:
        """Adds these answers. A failure stands only until a later try succeeds."""
        for question, answer in answers:
            known = self.by_key.setdefault(question.key, {})
            if question.view not in known or known[question.view].reason:
                known[question.view] = answer


def load(storage: Storage, digest: str, annotators: Collection[str]) -> Answers:
    """Returns these annotators' answers about the source with this digest."""
    try:
        return _read(storage, _paths(storage, digest, annotators))
    except FileNotFoundError:  # it was merged meanwhile
        return _read(storage, _paths(storage, digest, annotators))


def save(
    storage: Storage, digest: str, annotator: str, answers: Iterable[tuple[Question, Answer]]
) -> None:
    entries = {
        f"{question.key}/{number}": replace(answer, view=question.view)
        for number, (question, answer) in enumerate(answers)
    }
    if entries:
        path = f"{FOLDER}/{digest}/{annotator}.{uuid.uuid4().hex}.msgpack"
        storage.write(path, msgspec.msgpack.encode(entries))


def merge(storage: Storage, digest: str, annotator: str) -> None:
    """Puts an annotator's answers about a source into one file."""
    paths = _paths(storage, digest, [annotator])
    if len(paths) > 1:
        with contextlib.suppress(FileNotFoundError):  # the job of a copy is merging them
            save(storage, digest, annotator, _read(storage, paths))
            for path in paths:
                storage.delete(path)


def _paths(storage: Storage, digest: str, annotators: Collection[str]) -> list[str]:
    folder = f"{FOLDER}/{digest}"
    ours = re.compile(rf"{re.escape(folder)}/({'|'.join(annotators)})\.[0-9a-f]{{32}}\.msgpack")
    return sorted(filter(ours.fullmatch, storage.sizes(folder)))


def _read(storage: Storage, paths: Iterable[str]) -> Answers:
    found = Answers()
    for path in paths:
        with contextlib.suppress(msgspec.DecodeError):  # a damaged file's are asked for again
            stored = msgspec.msgpack.decode(storage.read(path), type=dict[str, Answer])
            stored = {k: a for k, a in stored.items() if upgrade.answer_holds(a.value, a.message)}
            found.update((Question(k.partition("/")[0], a.view), a) for k, a in stored.items())
    return found
