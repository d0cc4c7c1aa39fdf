"""Users' files, on disk or at a URL, behind one set of functions. None is ever changed."""

import contextlib
import errno
import glob as globbing
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from clipkiln.hashing import fingerprint

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def join(folder: str, path: str) -> str:
    """`path` as seen from `folder`."""
    if is_url(path):
        return path
    if is_url(folder) and not os.path.isabs(path):
        scheme, rest = folder.split("://", 1)
        return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}"
    return os.path.normpath(os.path.join(folder, path))


def parent(path: str) -> str:
    return posixpath.dirname(redact(path)) if is_url(path) else os.path.dirname(path)


def name(path: str) -> str:
    return posixpath.basename(redact(path).replace("\\", "/").rstrip("/"))


def redact(text: str) -> str:
    """`text` with the user, password and query string cut from each URL in it."""
    if "://" not in text:
        return text
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def open_binary(path: str) -> BinaryIO:
    """A seekable stream."""
    return open(path, "rb")


def exists(path: str) -> bool:
    return os.path.exists(path)


def is_dir(path: str) -> bool:
    return os.path.isdir(path)


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk` from the top, following links; emptying the list of subfolders prunes it."""
    yield from os.walk(folder, followlinks=True)


def glob(pattern: str) -> list[str]:
    return globbing.glob(pattern, recursive=True)


@dataclass(frozen=True, slots=True)
class Stamp:
    token: str
    """Changes when the file may have changed. Only its content can say that it did."""
    size: int


class Stamper:
    """Stamps files and folders for one run. Raises OSError for those that cannot be read."""

    def stamp(self, path: str) -> Stamp:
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


@contextlib.contextmanager
def local_copy(path: str, scratch: str) -> Iterator[str]:
    """A path on this machine with the same content and file name."""
    yield path
