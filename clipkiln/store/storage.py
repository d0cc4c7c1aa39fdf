"""A dataset's files, by paths relative to its folder. Every write appears whole or not at all."""

import contextlib
import fcntl
import os
import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

from clipkiln import files
from clipkiln.errors import ClipkilnError

INDEX = "index.json"
MARKER = ".clipkiln"
SHARDS, VERSIONS, STATE, WORK = "shards", "versions", "state", "work"


class Storage(ABC):
    """A dataset's folder or bucket. It can be pickled; absent files raise FileNotFoundError."""

    def __init__(self, root: str) -> None:
        self.root = root

    def __str__(self) -> str:
        return files.redact(self.root)

    def url(self, path: str) -> str:
        return files.join(self.root, path)

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Opens a file for reading, as a seekable stream."""

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        with self.open(path) as file:
            file.seek(offset)
            return file.read(size)

    def prefetch(self, paths: Iterable[str]) -> None:  # noqa: B027 - most storages need no hint
        """Announces that these shards will be read soon, in this order. It never blocks."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """Returns the size of every file under `folder`, by its path in the dataset."""

    @abstractmethod
    def scratch(self) -> str:
        """Returns the local folder for temporary files, which is emptied for each writer."""

    @abstractmethod
    def put(self, temporary: str, path: str) -> None:
        """Moves a finished file from `scratch` into the dataset, durably."""

    def temporary(self) -> str:
        descriptor, name = tempfile.mkstemp(dir=self.scratch(), suffix=".partial")
        os.close(descriptor)
        return name

    def write(self, path: str, data: bytes) -> None:
        temporary = self.temporary()
        with open(temporary, "wb") as file:
            file.write(data)
        self.put(temporary, path)

    def replace_index(self, data: bytes) -> None:
        """Publishes a version by replacing index.json. The caller must be inside `writer`."""
        self.write(INDEX, data)

    @abstractmethod
    def delete(self, path: str) -> None:
        """Deletes a file, or does nothing if it does not exist."""

    @abstractmethod
    def writer(self) -> AbstractContextManager[None]:
        """Makes this the dataset's only writer. Refuses a place that holds other files."""


class LocalStorage(Storage):
    def open(self, path: str) -> BinaryIO:
        return open(self.url(path), "rb")

    def sizes(self, folder: str) -> dict[str, int]:
        found = {}
        for parent, _, names in os.walk(self.url(folder)):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    found[os.path.relpath(path, self.root)] = os.path.getsize(path)
        return found

    def scratch(self) -> str:
        return self.url(f"{STATE}/scratch")

    def put(self, temporary: str, path: str) -> None:
        target = self.url(path)
        folder = os.path.dirname(target)
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
            _sync(os.path.dirname(folder))
            _sync(self.root)
        # Temporary files are private; the marker was made under the user's umask.
        os.chmod(temporary, os.stat(self.url(MARKER)).st_mode & 0o666)
        _sync(temporary)
        os.replace(temporary, target)
        _sync(folder)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.url(path))
        if path.count("/") > 1:
            with contextlib.suppress(OSError):
                os.rmdir(os.path.dirname(self.url(path)))

    @contextlib.contextmanager
    def writer(self) -> Iterator[None]:
        if os.path.isfile(self.root):
            raise ClipkilnError(f"The output {self} is a file. Name a new or empty folder.")
        os.makedirs(self.root, exist_ok=True)
        refuse_foreign(self, os.listdir(self.root))
        with open(self.url(MARKER), "a+") as marker:
            try:
                # The system releases this lock when its holder dies.
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                marker.seek(0)
                raise busy(self, marker.read().strip()) from None
            marker.truncate(0)
            print(writer_name(), file=marker, flush=True)
            shutil.rmtree(self.scratch(), ignore_errors=True)
            os.makedirs(self.scratch(), exist_ok=True)
            try:
                yield
            finally:
                shutil.rmtree(self.scratch(), ignore_errors=True)
                marker.truncate(0)


def writer_name() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def busy(storage: Storage, holder: str) -> ClipkilnError:
    return ClipkilnError(
        f"{storage} is locked: another clipkiln command ({holder or 'just starting'}) is already "
        "writing to it. Wait for that one to end, or stop it, and try again."
    )


def refuse_foreign(storage: Storage, names: list[str]) -> None:
    """Raises if the output, whose top-level entries are `names`, is neither empty nor a dataset."""
    others = sorted(set(names) - {"lost+found", ".DS_Store"})
    if not others or MARKER in names:
        return
    if INDEX in names and b'"clipkiln_format"' in storage.read(INDEX):
        return  # a copy that left the hidden marker behind
    raise ClipkilnError(
        f"The output {storage} is not empty and not a clipkiln dataset: it holds {others[0]}. "
        "Name a new or empty folder."
    )


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
