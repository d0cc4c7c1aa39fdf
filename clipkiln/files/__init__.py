"""Users' files, on disk, at a URL or in an archive, behind one set of functions.

None is ever changed. A tar or a zip counts as a folder, so `shard.tar/a.mp4` is a path.
"""

import errno
import functools
import glob as globbing
import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, BinaryIO, TypeVar

import msgspec

from clipkiln.files.archives.paths import is_archive_name as is_archive_name
from clipkiln.files.archives.paths import possible_splits
from clipkiln.files.paths import absolute as absolute
from clipkiln.files.paths import join as join
from clipkiln.files.paths import name as name
from clipkiln.files.paths import parent as parent
from clipkiln.files.urls import UNSURE as UNSURE
from clipkiln.files.urls import is_url as is_url
from clipkiln.files.urls import is_web as is_web
from clipkiln.files.urls import redact as redact
from clipkiln.util.hashing import content_digest, fingerprint, stream_digest

if TYPE_CHECKING:
    from clipkiln.files.archives.reading import Inside
    from clipkiln.files.stamps import RemoteStamper

T = TypeVar("T")
_STAMP_THREADS = 16

# The other modules here load fsspec or SQLite, so they are imported only once they are needed.


def inside(path: str, or_top: bool = False) -> "Inside | None":
    """Returns the place in an archive that `path` names. With `or_top`, it may be the archive."""
    for location, member in possible_splits(path):
        from clipkiln.files.archives import index, reading

        if (member or or_top) and (archive := index.find(location)):
            return reading.Inside(archive, member)
    return None


def forget_archives(new_scan: bool = False) -> None:
    """Makes later calls see archives as they are now. Until then, each is looked at only once."""
    if index := sys.modules.get("clipkiln.files.archives.index"):
        index.forget(new_scan)


def open_binary(path: str) -> BinaryIO:
    """Opens a file or URL for reading, as a seekable stream."""
    if member := inside(path):
        return member.open()
    if not is_url(path):
        return open(path, "rb")
    from clipkiln.files import fetching

    return fetching.open_kept(path)


def open_parts(path: str) -> BinaryIO:
    """Opens a file of which little will be read, without downloading all of it."""
    if not is_url(path) or inside(path):
        return open_binary(path)
    from clipkiln.files import objects
    from clipkiln.files.archives import streams

    return streams.open_ranges(path, objects.stat(path).size)


def exists(path: str) -> bool:
    if member := inside(path):
        return member.exists()
    if not is_url(path):
        return os.path.exists(path)
    from clipkiln.files import objects

    return objects.find(path) is not None


def is_dir(path: str) -> bool:
    if member := inside(path, or_top=is_archive_name(path)):
        return member.is_dir()
    if not is_url(path):
        return os.path.isdir(path)
    from clipkiln.files import objects

    return not is_web(path) and (found := objects.find(path)) is not None and found.is_folder


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walks a folder or URL like `os.walk`, following links. It enters no further archive."""
    if member := inside(folder, or_top=True):
        return member.walk()
    if not is_url(folder):
        return os.walk(folder, followlinks=True)
    from clipkiln.files import objects

    return objects.walk(folder)


def glob(pattern: str) -> list[str]:
    if not is_url(pattern):
        return globbing.glob(pattern, recursive=True)
    from clipkiln.files import objects

    return objects.glob(pattern)


class Stamp(msgspec.Struct, frozen=True, gc=False):
    token: str
    """A value that changes whenever the file may have changed, even if its content has not."""
    size: int


class Stamper:
    """Stamps files and folders for one run. Raises OSError for those that cannot be read."""

    def __init__(self) -> None:
        forget_archives()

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
                if is_web(path := path_of(item)) and not any(possible_splits(path)):
                    self._remote.ask_ahead(path, threads)
                waiting.append(item)
                if len(waiting) > 4 * _STAMP_THREADS:
                    yield waiting.popleft()
            yield from waiting
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def tokens(self, paths: Sequence[str]) -> list[str]:
        """Returns each path's `Stamp.token`, which is empty if it cannot be read."""
        if "://" in (joined := "/".join(paths)) or any(possible_splits(joined)):
            return [_token(self.stamp, path) for path in self.looking_ahead(paths, str)]
        return [_token(_local_stamp, path) for path in paths]

    def stamp(self, path: str) -> Stamp:
        if member := inside(path):
            return Stamp(*member.stamp())
        if is_url(path):
            return Stamp(*self._remote.stamp(path))
        return _local_stamp(path)


def _token(stamp: Callable[[str], Stamp], path: str) -> str:
    try:
        return stamp(path).token
    except OSError:
        return ""


def _local_stamp(path: str) -> Stamp:
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        # ctime catches a replacement of equal size whose mtime was preserved.
        times = (status.st_mtime_ns, status.st_ctime_ns)
        return Stamp(fingerprint(ascii(path), status.st_size, times)[:16], status.st_size)
    if not stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EINVAL, "a pipe or device, not a file", path)
    names = sorted(name for name in os.listdir(path) if not name.startswith("."))
    inner = [_local_stamp(os.path.join(path, name)) for name in names]
    return Stamp(fingerprint(ascii(path), inner), sum(one.size for one in inner))


def local_copy(path: str, scratch: str) -> str:
    """Returns a plain local path as it is, and copies any other under `scratch`, by its name."""
    if member := inside(path, or_top=is_archive_name(path)):
        return member.copy_under(scratch)
    if not is_url(path):
        return path
    from clipkiln.files import fetching

    return fetching.local_copy(path, scratch)


def is_in_place(path: str) -> bool:
    """Whether `path` is a member that FFmpeg can read where it lies in a local archive."""
    return (member := inside(path)) is not None and bool(member.byte_range())


def ffmpeg_url(path: str) -> str:
    """Names a local file, or a member that `is_in_place`, for FFmpeg's `file` or `subfile`."""
    if (member := inside(path)) and (where := member.byte_range()):
        return f"subfile,,start,{where.start},end,{where.stop},,:file:{member.archive.path}"
    return f"file:{path}"


def digest(path: str) -> str:
    """Hashes a local file or folder, or a member that `is_in_place`. Equal bytes hash alike."""
    if not inside(path):
        return content_digest(path)
    with open_binary(path) as stream:
        return stream_digest(stream)
