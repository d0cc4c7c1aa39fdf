"""Reading a remote dataset through a bounded folder of shards on this machine."""

import contextlib
import hashlib
import math
import os
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.store.index import Shard, Version
from clipkiln.store.remote.shelf import Shelf
from clipkiln.store.storage import Storage
from clipkiln.store.tars import DamagedShard
from clipkiln.util.caches import cache_folder

DEFAULT_GB = 20.0


def for_reading(
    storage: Storage,
    version: Version,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_gb: float | None = None,
) -> Storage:
    """Wraps a remote storage in the local shard cache. A local storage comes back unchanged."""
    if cache_gb is not None and not 0 <= cache_gb < math.inf:
        raise UsageError(f"cache_gb={cache_gb} is not a size. Give gigabytes, or 0 for no cache.")
    if not files.is_url(storage.root) or cache_gb == 0:
        return storage
    folder = Path(cache_dir).expanduser().absolute() if cache_dir else cache_folder("shards")
    shelf = Shelf(folder, int((cache_gb or DEFAULT_GB) * 1e9))
    return _Cached(storage, {shard.url: shard for shard in version.shardlist}, shelf)


class _Hints:
    """The queue of shards that one process fetches ahead, in a thread that ends with it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.waiting: deque[Shard] = deque()
        self.running = False


class _Cached(Storage):
    """Reads shards from the cache. One that does not fit there is fetched a sample at a time."""

    def __init__(self, remote: Storage, shards: dict[str, Shard], shelf: Shelf) -> None:
        super().__init__(remote.root)
        self._remote, self._shards, self._shelf = remote, shards, shelf
        self._hints: dict[int, _Hints] = {}
        self._last_miss = ""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cached, (self._remote, self._shards, self._shelf)

    def open(self, path: str) -> BinaryIO:
        return self._open_cached(path, evict=True) or self._remote.open(path)

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        # Evicting at every miss would cost a shard per sample under random access. Two misses
        # in a row are the sign of a reader that is going through this one.
        file = self._open_cached(path, evict=path == self._last_miss)
        if file is None:
            self._last_miss = path
            return self._remote.read(path, offset, size)
        with file:
            file.seek(offset)
            return file.read(size)

    def _open_cached(self, path: str, evict: bool) -> BinaryIO | None:
        if (shard := self._shards.get(path)) is None:
            return None
        if file := self._shelf.open(shard):
            return file
        self._fetch(shard, evict)
        return self._shelf.open(shard)

    def _fetch(self, shard: Shard, evict: bool) -> None:
        from clipkiln.files.fetching import download

        def fill(target: str) -> None:
            for _ in range(2):  # the fault may be the transfer's
                try:
                    download(self.url(shard.url), target)
                except FileNotFoundError:
                    raise DamagedShard(str(self), shard.url, "is missing") from None
                with open(target, "rb") as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() == shard.sha256:
                        return
            raise DamagedShard(str(self), shard.url, "is damaged: it fails its checksum")

        self._shelf.add(shard, fill, evict)

    def prefetch(self, paths: Iterable[str]) -> None:
        hints = self._hints.setdefault(os.getpid(), _Hints())
        room = self._shelf.limit_bytes // 2  # more would push out the shards being read
        with hints.lock:
            hints.waiting.clear()
            for shard in filter(None, map(self._shards.get, dict.fromkeys(paths))):
                if (room := room - shard.filesize) < 0:
                    break
                hints.waiting.append(shard)
            if hints.waiting and not hints.running:
                hints.running = True
                threading.Thread(target=self._fetch_ahead, args=[hints], daemon=True).start()

    def _fetch_ahead(self, hints: _Hints) -> None:
        while True:
            with hints.lock:
                if not hints.waiting:
                    hints.running = False
                    return
                shard = hints.waiting.popleft()
            with contextlib.suppress(ClipkilnError, OSError):  # reading it will raise this again
                self._fetch(shard, evict=True)

    def sizes(self, folder: str) -> dict[str, int]:
        return self._remote.sizes(folder)

    def scratch(self) -> str:
        return self._remote.scratch()

    def put(self, temporary: str, path: str) -> None:
        self._remote.put(temporary, path)

    def replace_index(self, data: bytes) -> None:
        self._remote.replace_index(data)

    def delete(self, path: str) -> None:
        self._remote.delete(path)

    def writer(self) -> AbstractContextManager[None]:
        return self._remote.writer()
