"""Keeps the annotators' answers with the dataset, in a folder for each source's content.

An answer is saved as a file of its own the moment it arrives, and those of a source are merged
later. No file is ever changed, so machines need neither an index nor a lock.
"""

import contextlib
import re
import uuid
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec

from clipkiln.errors import BadInput, Filtered
from clipkiln.store.storage import Storage

FOLDER = "annotations"


class Answer(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    value: Any = None
    reason: str = ""
    """With `message`, why the annotator left the clip out; empty if it did not."""
    message: str = ""
    filtered: bool = False

    @classmethod
    def of(cls, error: BadInput) -> "Answer":
        return cls(None, error.reason, error.message, isinstance(error, Filtered))

    def error(self) -> BadInput:
        return (Filtered if self.filtered else BadInput)(self.reason, self.message)


def load(storage: Storage, digest: str, annotators: Collection[str]) -> dict[str, Answer]:
    """Returns these annotators' answers about the source with this digest, by question."""
    try:
        return _read(storage, _paths(storage, digest, annotators))
    except FileNotFoundError:  # it was merged meanwhile
        return _read(storage, _paths(storage, digest, annotators))


def save(storage: Storage, digest: str, annotator: str, answers: Mapping[str, Answer]) -> None:
    path = f"{FOLDER}/{digest}/{annotator}.{uuid.uuid4().hex}.msgpack"
    storage.write(path, msgspec.msgpack.encode(answers))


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


def _read(storage: Storage, paths: Iterable[str]) -> dict[str, Answer]:
    found: dict[str, Answer] = {}
    for path in paths:
        with contextlib.suppress(msgspec.DecodeError):  # a damaged file's are asked for again
            stored = msgspec.msgpack.decode(storage.read(path), type=dict[str, Answer])
            # A failure stands only until a later try succeeds.
            found |= {q: one for q, one in stored.items() if q not in found or found[q].reason}
    return found
