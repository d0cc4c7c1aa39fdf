"""Finds the file behind a clip, by reading the dataset's inputs as a build does."""

import contextlib
import threading
from collections.abc import Iterator

from clipkiln import files
from clipkiln.errors import ClipkilnError
from clipkiln.manifests import Scan, ScanOptions
from clipkiln.records import Record
from clipkiln.review.catalog import Catalog
from clipkiln.store.outcomes import Outcome
from clipkiln.util.specs import parameters


class Sources:
    """Reads the inputs only as far as it must. Its methods may be called from any thread.

    Looking at a dataset runs none of its code, and reaches no host or bucket but the dataset's.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._lock = catalog, threading.Lock()
        self._unread = self._scan()
        self._by_line: dict[tuple[str, str, int], Record] = {}
        self._by_name: dict[tuple[str, str], Record] = {}

    def record(self, outcome: Outcome) -> Record | None:
        """Returns the manifest's entry, if that is still on the same line."""
        place = outcome.manifest, outcome.source, outcome.line
        with self._lock:
            while place not in self._by_line and (record := next(self._unread, None)):
                self._by_line[record.manifest, record.source, record.line] = record
                self._by_name[record.manifest, record.source] = record
            return self._by_line.get(place)

    def path(self, outcome: Outcome) -> str:
        record = self.record(outcome) or self._by_name.get((outcome.manifest, outcome.source))
        if (
            record is None
            or not self._catalog.may_open(record.path)
            or not files.exists(record.path)
        ):
            raise ClipkilnError("Its source is not on this machine.")
        return record.path

    def _scan(self) -> Iterator[Record]:
        config = self._catalog.config
        options = {name: config[name] for name in parameters(ScanOptions) if name in config}
        options["limit"] = None
        inputs = [config["input"]] if isinstance(config["input"], str) else config["input"] or []
        named = [options.get(name) or "" for name in ("root", "classes", "caption_files")]
        if isinstance(options.get("format"), dict) or not all(map(self._catalog.may_open, named)):
            return
        for given in filter(self._catalog.may_open, inputs):
            with contextlib.suppress(ClipkilnError, OSError):
                entries = Scan([given], ScanOptions(**options))
                yield from (entry for entry in entries if isinstance(entry, Record))
