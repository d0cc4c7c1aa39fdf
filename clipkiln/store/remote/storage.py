"""A dataset at a URL. Any that fsspec can read may be read; only S3 may be written."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.files import fetching, objects, urls
from clipkiln.files.faults import retrying
from clipkiln.files.filesystems import is_s3, locate
from clipkiln.store.remote import conditional
from clipkiln.store.remote.lease import Lease
from clipkiln.store.remote.scratch import Scratch, remove_abandoned
from clipkiln.store.storage import INDEX, MARKER, SHARDS, Storage, refuse_foreign


class RemoteStorage(Storage):
    def __init__(self, root: str) -> None:
        super().__init__(root if urls.is_web(root) else root.rstrip("/"))
        self._lock = threading.Lock()
        self._scratch: Scratch | None = None
        self._lease: Lease | None = None
        self._index_etag: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteStorage, (self.root,)

    def open(self, path: str) -> BinaryIO:
        opener = fetching.open_once if path.startswith(SHARDS) else fetching.open_kept
        return opener(self.url(path))

    def read(self, path: str, offset: int = 0, size: int = -1) -> bytes:
        if size > 0:
            return fetching.read_range(self.url(path), offset, size)
        with fetching.open_once(self.url(path)) as file:
            file.seek(offset)
            return file.read(size)

    def sizes(self, folder: str) -> dict[str, int]:
        pages = objects.pages(self.url(folder), recursive=True)
        return {f"{folder}/{name}": one.size for page in pages for name, one in page.items()}

    def scratch(self) -> str:
        with self._lock:
            if self._scratch is None:  # on a node that works for the writer
                remove_abandoned()
                self._scratch = Scratch()
            return self._scratch.path

    def put(self, temporary: str, path: str) -> None:
        system, target = self._writable(path)
        retrying(target, lambda: system.put_file(temporary, target))
        os.remove(temporary)

    def delete(self, path: str) -> None:
        system, target = self._writable(path)
        with contextlib.suppress(FileNotFoundError):
            retrying(target, lambda: system.rm_file(target))

    def _writable(self, path: str) -> tuple[Any, str]:
        if self._lease is not None:
            self._lease.confirm()
        return locate(self.url(path))

    def replace_index(self, data: bytes) -> None:
        assert self._lease is not None
        self._lease.confirm(afresh=True)
        etag = conditional.swap(self.url(INDEX), self._index_etag, data)
        if etag is None:
            raise ClipkilnError(
                f"Another command changed {self}/{INDEX} while this one ran. Nothing was "
                "published. Run this one again."
            )
        self._index_etag = etag

    @contextlib.contextmanager
    def writer(self) -> Iterator[None]:
        if not is_s3(self.root):
            raise UsageError(f"{self} cannot be written to. Use a folder or an s3:// URL.")
        refuse_foreign(self, self._top_names())
        with contextlib.ExitStack() as stack:
            scratch = Scratch()
            stack.callback(scratch.close)
            lease = Lease(self, scratch.name)
            try:
                stack.enter_context(lease)
            except FileNotFoundError:
                bucket = urls.host(self.root)
                raise ClipkilnError(f"The bucket {bucket} does not exist. Create it.") from None
            remove_abandoned()
            index = conditional.get(self.url(INDEX))
            self._index_etag = index.etag if index else None
            self._scratch, self._lease = scratch, lease
            try:
                yield
            finally:
                self._scratch = self._lease = None

    def _top_names(self) -> list[str]:
        """Enough of them to tell a dataset from other files, which may be millions."""
        if objects.find(self.url(MARKER)):
            return [MARKER]
        index = [INDEX] if objects.find(self.url(INDEX)) else []
        return index or list(next(filter(None, objects.pages(self.root, recursive=True)), ()))
