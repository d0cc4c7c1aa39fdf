"""Users' files, on disk or at a URL, behind one set of functions. None is ever changed."""

import errno
import functools
import glob as globbing
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from clipkiln.files.paths import absolute as absolute
from clipkiln.files.paths import join as join
from clipkiln.files.paths import name as name
from clipkiln.files.paths import parent as parent
from clipkiln.files.urls import UNSURE as UNSURE
from clipkiln.files.urls import is_url as is_url
from clipkiln.files.urls import is_web as is_web
from clipkiln.files.urls import redact as redact
from clipkiln.util.hashing import fingerprint

if TYPE_CHECKING:
    from clipkiln.files.stamps import RemoteStamper

T = TypeVar("T")
_STAMP_THREADS = 16

# The other modules here load fsspec, so they are imported only once a URL is met.


def open_binary(path: str) -> BinaryIO:
    """Opens a file or URL for reading, as a seekable stream."""
    if not is_url(path):
        return open(path, "rb")
    from clipkiln.files import fetching

    return fetching.open_kept(path)


def exists(path: str) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    from clipkiln.files import objects

    return objects.find(path) is not None


def is_dir(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    from clipkiln.files import objects

    return not is_web(path) and (found := objects.find(path)) is not None and found.is_folder


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walks a folder or URL like `os.walk`, following links."""
    if not is_url(folder):
        return os.walk(folder, followlinks=True)
    from clipkiln.files import objects

    return objects.walk(folder)


def glob(pattern: str) -> list[str]:
    if not is_url(pattern):
        return globbing.glob(pattern, recursive=True)
    from clipkiln.files import objects

    return objects.glob(pattern)


@dataclass(frozen=True, slots=True)
class Stamp:
    token: str
    """A value that changes whenever the file may have changed, even if its content has not."""
    size: int


class Stamper:
    """Stamps files and folders for one run. Raises OSError for those that cannot be read."""

    @functools.cached_property
    def _remote(self) -> "RemoteStamper":
        from clipkiln.files.stamps import RemoteStamper

        return RemoteStamper()

    def looking_ahead(self, items: Iterable[T], path_of: Callable[[T], str]) -> Iterator[T]:
        """Yields `items`, while threads ask web servers about the next few's paths."""
        waiting: deque[T] = deque()
        threads = ThreadPoolExecutor(_STAMP_THREADS)
        try:
            for item in items:
                if is_web(path := path_of(item)):
                    self._remote.ask_ahead(path, threads)
                waiting.append(item)
                if len(waiting) > 4 * _STAMP_THREADS:
                    yield waiting.popleft()
            yield from waiting
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def stamp(self, path: str) -> Stamp:
        if is_url(path):
            return Stamp(*self._remote.stamp(path))
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            names = sorted(name for name in os.listdir(path) if not name.startswith("."))
            inner = [self.stamp(os.path.join(path, name)) for name in names]
            return Stamp(fingerprint(ascii(path), inner), sum(one.size for one in inner))
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "a pipe or device, not a file", path)
        # ctime catches a replacement of equal size whose mtime was preserved.
        times = (status.st_mtime_ns, status.st_ctime_ns)
        return Stamp(fingerprint(ascii(path), status.st_size, times)[:16], status.st_size)


def local_copy(path: str, scratch: str) -> str:
    """Returns a local path as it is, and downloads a URL under `scratch`, keeping its name."""
    if not is_url(path):
        return path
    from clipkiln.files import fetching

    return fetching.local_copy(path, scratch)
