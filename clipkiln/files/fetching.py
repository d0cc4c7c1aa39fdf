"""Copying what is at a URL to this machine."""

import contextlib
import errno
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, BinaryIO

from fsspec.callbacks import Callback

from clipkiln.files import objects, paths, urls
from clipkiln.files.faults import retrying
from clipkiln.files.filesystems import forget_listings, locate
from clipkiln.util import heartbeat

_FOLDER_THREADS = 8
_KEPT_COPIES = 4
_LONGEST_NAME = 60  # characters, of up to four bytes each


class _Beating(Callback):  # type: ignore[misc]
    def call(self, *_: object, **__: object) -> None:
        heartbeat.beat()


def download(url: str, target: str) -> None:
    """Downloads `url` into the file `target`, which is overwritten in place."""
    system, path = locate(url)

    def attempt() -> None:
        progress = _Beating()
        system.get_file(path, target, callback=progress)
        if os.path.getsize(target) < (progress.size or 0):
            raise OSError("the download was cut short")

    try:
        retrying(url, attempt)
    except OSError:
        Path(target).touch()  # gcsfs deletes it, but it is the caller's to delete
        raise


def read_range(url: str, offset: int, size: int) -> bytes:
    """Returns `size` bytes from `offset` on, or fewer if the file ends sooner."""
    system, path = locate(url)
    try:
        data: bytes = retrying(url, lambda: system.cat_file(path, start=offset, end=offset + size))
    except OSError as error:
        if error.errno != errno.ERANGE:
            raise
        return b""
    # A web server may ignore the range.
    return data[offset : offset + size] if len(data) > size else data


def reads_ranges(url: str) -> bool:
    """Whether the server sends a part of a file when asked. `url` must have two bytes or more."""
    system, path = locate(url)
    return not urls.is_web(url) or len(retrying(url, lambda: system.cat_file(path, 0, 1))) == 1


def local_copy(url: str, scratch: str) -> str:
    folder = tempfile.mkdtemp(dir=scratch)
    name = paths.name(url).replace("\0", "")[-_LONGEST_NAME:]
    target = os.path.join(folder, name if name.strip(".") else "source")
    try:
        download(url, target)
        found = True
    except (FileNotFoundError, IsADirectoryError):
        found = False
    # Asked for a folder, a store answers with nothing, or with an empty object.
    if not (found and os.path.getsize(target)) and (names := objects.visible_files(url)):
        Path(target).unlink(missing_ok=True)
        _download_folder(url.rstrip("/"), list(names), target)
    elif not found:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), urls.redact(url))
    return target


def _download_folder(url: str, names: list[str], target: str) -> None:
    targets = [os.path.join(target, name) for name in names]
    for folder in set(map(os.path.dirname, targets)):
        os.makedirs(folder, exist_ok=True)
    with ThreadPoolExecutor(_FOLDER_THREADS) as threads:
        list(threads.map(download, (f"{url}/{name}" for name in names), targets))


def open_once(url: str) -> BinaryIO:
    """Downloads `url` to a temporary file, which is deleted when the stream is closed."""
    with tempfile.NamedTemporaryFile(prefix="clipkiln-") as copy:
        download(url, copy.name)
        return open(copy.name, "rb")


class _Copies:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.files: dict[tuple[str, objects.Entry], IO[bytes]] = {}


_copies: dict[int, _Copies] = {}
"""Each process has its own copies, since a forked child must not delete its parent's."""


def open_kept(url: str) -> BinaryIO:
    """Opens a downloaded copy of `url`, which later calls reuse until the remote file changes."""
    forget_listings()
    key = url, objects.stat(url)
    if not key[1].validator:
        return open_once(url)
    copies = _copies.setdefault(os.getpid(), _Copies())
    with copies.lock:
        if key not in copies.files:
            with contextlib.ExitStack() as stack:
                copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="clipkiln-"))
                download(url, copy.name)
                copies.files[key] = copy
                stack.pop_all()
            if len(copies.files) > _KEPT_COPIES:
                copies.files.pop(next(iter(copies.files))).close()
        try:
            return open(copies.files[key].name, "rb")
        except FileNotFoundError:  # the system has tidied its temporary files
            return open_once(url)
