"""Users' files, on disk or at a URL, behind one set of functions. None is ever changed."""

import contextlib
import errno
import functools
import glob as globbing
import os
import posixpath
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

from clipkiln.hashing import fingerprint
from clipkiln.remote.urls import is_url as is_url
from clipkiln.remote.urls import is_web, split_query
from clipkiln.remote.urls import redact as redact

if TYPE_CHECKING:
    from clipkiln.remote.stamps import RemoteStamper

# The rest of clipkiln.remote loads fsspec, so it is imported only once a URL is met.


def absolute(path: str) -> str:
    if path.startswith("file:///"):
        return os.path.normpath(unquote(path.removeprefix("file://")))
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def join(folder: str, path: str) -> str:
    """`path` as seen from `folder`. A web folder's query, which may sign all in it, is kept."""
    if is_url(path):
        return path
    if not is_url(folder) or os.path.isabs(path):
        return os.path.normpath(os.path.join(folder, path))
    folder, query = split_query(folder)
    if is_web(folder):
        path, mark, own = path.replace("#", "%23").partition("?")
        query = mark + own + query.replace("?", "&", 1) if mark else query
    scheme, rest = folder.split("://", 1)
    return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}{query}"


def parent(path: str) -> str:
    """It keeps a URL's user and password, so `redact` it before showing it."""
    if not is_url(path):
        return os.path.dirname(path)
    path = split_query(path)[0]
    return posixpath.dirname(path) if path.count("/") > 2 else path


def name(path: str) -> str:
    if is_web(path):
        path = unquote(split_query(redact(path))[0])
    return posixpath.basename(redact(path).replace("\\", "/").rstrip("/"))


def open_binary(path: str) -> BinaryIO:
    """A seekable stream."""
    if not is_url(path):
        return open(path, "rb")
    from clipkiln.remote import fetching

    return fetching.open_kept(path)


def exists(path: str) -> bool:
    if not is_url(path):
        return os.path.exists(path)
    from clipkiln.remote import objects

    return objects.find(path) is not None


def is_dir(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    from clipkiln.remote import objects

    return not is_web(path) and (found := objects.find(path)) is not None and found.is_folder


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk` from the top, following links; emptying the list of subfolders prunes it."""
    if not is_url(folder):
        return os.walk(folder, followlinks=True)
    from clipkiln.remote import objects

    return objects.walk(folder)


def glob(pattern: str) -> list[str]:
    if not is_url(pattern):
        return globbing.glob(pattern, recursive=True)
    from clipkiln.remote import objects

    return objects.glob(pattern)


@dataclass(frozen=True, slots=True)
class Stamp:
    token: str
    """Changes when the file may have changed. Only its content can say that it did."""
    size: int


class Stamper:
    """Stamps files and folders for one run. Raises OSError for those that cannot be read."""

    @functools.cached_property
    def _remote(self) -> "RemoteStamper":
        from clipkiln.remote.stamps import RemoteStamper

        return RemoteStamper()

    def stamp(self, path: str) -> Stamp:
        if is_url(path):
            return self._remote.stamp(path)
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


def local_copy(path: str, scratch: str) -> contextlib.AbstractContextManager[str]:
    """A path on this machine with the same content and file name."""
    if not is_url(path):
        return contextlib.nullcontext(path)
    from clipkiln.remote import fetching

    return fetching.local_copy(path, scratch)
