"""Finds out, before any job is made, which sources are identical to certain videos."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from clipkiln import files
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.errors import BadInput
from clipkiln.filters import SourceLists

_READERS = 8


class Content(NamedTuple):
    digest: str
    size: int


class Contents:
    """The contents of the listed sources. A file is read only if its size makes it a candidate."""

    def __init__(self, unchanged: Unchanged, stamper: files.Stamper, lists: SourceLists) -> None:
        self._unchanged, self._stamper, self._lists = unchanged, stamper, lists
        self.digests: dict[str, str] = {}
        """The digest of each file that was asked about, by its stamp."""
        self._changed: list[tuple[str, str, files.Stamp]] | None = None

    def before(self, sources: Collection[str], sizes: Collection[int] = ()) -> dict[str, Content]:
        """Returns what these sources, and any of these sizes, held at the last build."""
        found = {}
        for source, stamp, digest, size, _ in self._unchanged.stored_files(sources, sizes):
            found[source], self.digests[stamp] = Content(digest, size), digest
        return found

    def now(self, sources: Collection[str], sizes: Collection[int] = ()) -> dict[str, Content]:
        """Returns what these sources, and any of these sizes, hold now."""
        found = {}
        for source, token, stored, size, is_current in self._unchanged.stored_files(sources, sizes):
            self.digests[token] = stored
            if is_current:
                found[source] = Content(stored, size)
        wanted = [f for f in self.changed_files() if f[0] in sources or f[2].size in sizes]
        unread = {stamp.token: path for _, path, stamp in wanted if stamp.token not in self.digests}
        with ThreadPoolExecutor(_READERS) as readers:
            read = zip(unread, readers.map(_digest, unread.values()), strict=True)
            self.digests |= {token: digest for token, digest in read if digest}
        for source, _, stamp in wanted:
            if digest := self.digests.get(stamp.token):
                found[source] = Content(digest, stamp.size)
        return found

    def changed_files(self) -> list[tuple[str, str, files.Stamp]]:
        """Returns the source, path and stamp of each file that the last build may not know."""
        if self._changed is None:
            rows = (r for r in self._unchanged.changed_paths() if not self._lists.refusal(r[0]))
            self._changed = list(self._stamped(rows))
        return self._changed

    def _stamped(self, rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str, files.Stamp]]:
        for source, path in self._stamper.looking_ahead(rows, lambda row: row[1]):
            try:
                yield source, path, self._stamper.stamp(path)
            except (OSError, BadInput):  # its records fail when they are compared
                continue


def _digest(path: str) -> str:
    """Returns a file's digest, or nothing if it cannot be read, which its job will report."""
    with tempfile.TemporaryDirectory(prefix="clipkiln-") as scratch:
        try:
            return files.digest(files.local_copy(path, scratch))
        except (OSError, BadInput):
            return ""
