"""A folder of shards with a size limit, which any number of processes may share.

A shard is fetched into a locked `.partial` file, whose name tells how much room it will take. The
system drops a dead process's locks, and an open file outlives its eviction.
"""

import contextlib
import errno
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from clipkiln.store.index import Shard
from clipkiln.util.hashing import fingerprint

# Only files with these names are ever counted or deleted.
_OURS = re.compile(r"[0-9a-f]{24}-(\d+)\.(shard|partial)")
# A checked shard gets this time, so a file with another has been written to since.
_SEALED_NS = 10**18
_TOUCH_NS = 10**9
_IN_USE_NS = 10 * 10**9


@dataclass(frozen=True)
class Shelf:
    folder: Path
    limit_bytes: int

    def _path(self, shard: Shard, suffix: str = "shard") -> Path:
        return self.folder / f"{fingerprint(shard.sha256)}-{shard.filesize}.{suffix}"

    def open(self, shard: Shard) -> BinaryIO | None:
        try:
            file = self._path(shard).open("rb")
        except FileNotFoundError:
            return None
        status, now = os.fstat(file.fileno()), time.time_ns()
        if (status.st_size, status.st_mtime_ns) != (shard.filesize, _SEALED_NS):
            file.close()
            return None
        if now - status.st_atime_ns > _TOUCH_NS:
            with contextlib.suppress(PermissionError):  # another user fetched it
                os.utime(file.fileno(), ns=(now, _SEALED_NS))
        return file

    def add(self, shard: Shard, fill: Callable[[str], None], evict: bool) -> None:
        """Caches a shard, which `fill` writes, unless it does not fit or is being fetched."""
        if shard.filesize > self.limit_bytes:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self._path(shard, "partial")
        with contextlib.ExitStack() as stack:
            with self._locked():
                if file := self.open(shard):
                    file.close()
                    return
                self._path(shard).unlink(missing_ok=True)
                if not partial.exists() and not self._make_room(shard.filesize, evict):
                    return
                lock = stack.enter_context(_opened(partial))
                ours = _try_lock(lock)
            if ours:
                self._fill(shard, fill, lock)
            else:
                fcntl.flock(lock, fcntl.LOCK_SH)  # waits for the process that is fetching it

    def _fill(self, shard: Shard, fill: Callable[[str], None], descriptor: int) -> None:
        partial, whole = self._path(shard, "partial"), False
        try:
            fill(str(partial))
            os.fsync(descriptor)
            os.utime(descriptor, ns=(time.time_ns(), _SEALED_NS))
            whole = True
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
        finally:
            with self._locked():
                if whole:
                    partial.rename(self._path(shard))
                else:
                    partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the folder's lock, which is needed to add, rename or delete a file."""
        with _opened(self.folder / ".lock") as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield

    def _make_room(self, size: int, evict: bool) -> bool:
        free = self.limit_bytes - size
        kept = []
        for path in self.folder.iterdir():
            if not (name := _OURS.fullmatch(path.name)):
                continue
            if name[2] == "shard":
                kept.append((int(name[1]), path))
            else:
                with _opened(path) as lock:
                    if _try_lock(lock):  # its process died
                        path.unlink()
                        continue
            free -= int(name[1])
        if free >= 0 or not evict:
            return free >= 0
        # Readers that need more shards at once than fit would otherwise evict each other's.
        idle = time.time_ns() - _IN_USE_NS
        used = sorted((path.stat().st_atime_ns, held, path) for held, path in kept)
        if free + sum(held for when, held, _ in used if when < idle) < 0:
            return False
        for _, held, path in used:
            if free < 0:
                path.unlink()
                free += held
        return True


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not, if a child was forked since
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
