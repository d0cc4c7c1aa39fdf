"""A dataset's files, by paths relative to its folder. Every write appears whole or not at all."""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import socket
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO

from clipkiln import files
from clipkiln.errors import ClipkilnError

INDEX = "index.json"
MARKER = ".clipkiln"
SHARDS, VERSIONS, STATE, WORK = "shards", "versions", "state", "work"
DESCRIPTIONS = "descriptions"
CARD = "DATA_CARD.md"
"""It is for people, and no command reads it, so a version is whole without it."""
TABLES = ("samples", "records", "rejected")
LATEST, PUBLISHED = f"{STATE}/latest.json", f"{STATE}/published-"
# Any of these folders may be a link to a place where the user keeps other files too.
_SCRATCH = f"{STATE}/scratch/clipkiln-temporary"
_OWN_FILE = re.compile(
    rf"{SHARDS}/[0-9a-f]{{32}}\.tar"
    rf"|{DESCRIPTIONS}/[0-9a-f]{{32}}\.parquet"
    rf"|{VERSIONS}/\d{{6,}}-[0-9a-f]{{8}}/(index\.json|{re.escape(CARD)}"
    rf"|(clusters|{'|'.join(TABLES)})\.parquet)"
    rf"|{WORK}/[0-9a-f]{{32}}(\.part|\.moved|(-[0-9a-f]{{16}})?\.jsonl)"
    rf"|({SHARDS}|{WORK})/\.clipkiln-[0-9a-f]{{32}}"
    rf"|{PUBLISHED}\d+",
    re.ASCII,
)


class Storage(ABC):
    """A dataset's folder or bucket. It can be pickled; absent files raise FileNotFoundError."""

    is_local = False
    """Whether it is a folder, whose files can grow and be linked, and whose disk can fill up."""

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

    def own_files(self, folder: str) -> dict[str, int]:
        """Returns those `sizes` whose names clipkiln gives. No other file may ever be deleted."""
        return {path: n for path, n in self.sizes(folder).items() if _OWN_FILE.fullmatch(path)}

    @abstractmethod
    def scratch(self) -> str:
        """Returns the local folder for temporary files, which is emptied for each writer."""

    @abstractmethod
    def put(self, temporary: str, path: str) -> None:
        """Moves a finished file from `scratch` or `staging` into the dataset, durably."""

    def staging(self, folder: str) -> str:
        """Returns the local folder in which to write `folder`'s files, if they need not be whole.

        For a local dataset that is `folder` itself, so `put` leaves them where they are.
        """
        return self.scratch()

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
    is_local = True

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
        os.makedirs(self.url(_SCRATCH), exist_ok=True)
        return self.url(_SCRATCH)

    def _remove_scratch(self) -> None:
        shutil.rmtree(self.url(_SCRATCH), ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(self.url(_SCRATCH)))

    def staging(self, folder: str) -> str:
        self._make_folder(self.url(folder))
        return self.url(folder)

    def _make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
            _sync(os.path.dirname(folder))
            _sync(self.root)

    def put(self, temporary: str, path: str) -> None:
        target = self.url(path)
        folder = os.path.dirname(target)
        self._make_folder(folder)
        # Temporary files are private; the marker was made under the user's umask.
        os.chmod(temporary, os.stat(self.url(MARKER)).st_mode & 0o666)
        _sync(temporary)
        try:
            os.replace(temporary, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # The folder is on another disk, and only a rename within one disk is atomic.
            beside = shutil.move(temporary, os.path.join(folder, f".clipkiln-{uuid.uuid4().hex}"))
            _sync(beside)
            os.replace(beside, target)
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
        with open(self.url(MARKER), "a+b", buffering=0) as marker:
            try:
                # The system releases this lock when its holder dies.
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                marker.seek(0)
                raise busy(self, marker.read().decode(errors="replace").strip()) from None
            marker.truncate(0)
            self._remove_scratch()
            with contextlib.suppress(OSError):  # gc must get this far on a full disk
                marker.write(f"{writer_name()}\n".encode())
            try:
                yield
            finally:
                self._remove_scratch()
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
    others = sorted(set(names) - {"lost+found", ".DS_Store", "edits.csv"})
    if not others or MARKER in names:
        return
    if INDEX in names and b'"clipkiln_format"' in storage.read(INDEX):
        return  # a copy that left the hidden marker behind
    if storage.own_files(VERSIONS):
        return  # such a copy whose index.json is lost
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
