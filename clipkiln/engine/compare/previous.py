"""What a run finds in its dataset, and what it notes for the next if it publishes nothing."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from clipkiln import files
from clipkiln.conf.composition import Config
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.store import notes, outcomes, tables
from clipkiln.store.index import current_version
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import SHARDS, STATE, WORK, Storage
from clipkiln.util.specs import Spec, changed_keys


class PreviousRun:
    """The dataset as this run found it. Making one reads the index and lists the files."""

    def __init__(self, storage: Storage, config: Config) -> None:
        self._storage = storage
        self.version = version = current_version(storage)
        self._latest = notes.latest(storage, version) or notes.Latest("", {}, {}, "", "")
        self.request, self.config = _storable(config.request), _storable(config.resolved)
        """This run's settings, as they are kept with the dataset."""
        self.changed_keys = changed_keys(self._latest.config, self.config) if version else []
        sizes, damaged = storage.sizes(SHARDS), notes.damaged_shards(storage)
        listed = version.shardlist if version else []
        self.shards = [s for s in listed if sizes.get(s.url) == s.filesize and s.url not in damaged]
        """The current version's shards that are not known to be damaged."""
        self._work = storage.sizes(WORK).keys() - damaged

    @property
    def built(self) -> int:
        """The number of records in the current version."""
        return self.version.records["built"] if self.version else 0

    @property
    def readable(self) -> set[str]:
        """The shards and parts whose samples may be reused."""
        return self._work | {shard.url for shard in self.shards}

    def published_outcomes(self) -> Iterable[Outcome]:
        """Yields the current version's outcomes, in key order."""
        folder = self._latest.records
        return tables.read_outcomes(self._storage, folder) if folder else ()

    def unpublished_outcomes(self) -> Iterator[Outcome]:
        """Yields the outcomes of the batches that a stopped build has left under `work/`."""
        for path in sorted(self._work):
            if path.endswith(".jsonl"):
                yield from read_part(self._storage, path)

    def note_start(self) -> None:
        """Stores the settings of a first build, so that `build output=DS` can resume it."""
        self._note(request=self.request, config=self.config)

    def note_failure(self, ledger: Ledger) -> None:
        tables.write_rejections(self._storage, STATE, ledger.rejections())
        self._note(rejected=STATE)

    def note_no_change(self, ledger: Ledger, learned: Iterable[Outcome] | None) -> None:
        """Stores new settings, line numbers and any `learned` outcomes under `state/`."""
        folders = {}
        if learned is not None:
            tables.write_outcomes(self._storage, STATE, learned)
            folders["records"] = STATE
        noted = tables.read_rejections(self._storage, self._latest.rejected)
        if any(old != new for old, new in itertools.zip_longest(noted, ledger.rejections())):
            tables.write_rejections(self._storage, STATE, ledger.rejections())
            folders["rejected"] = STATE
        self._note(request=self.request, config=self.config, **folders)

    def _note(self, **changes: Any) -> None:
        latest = msgspec.structs.replace(self._latest, **changes)
        if latest != self._latest:
            notes.note_latest(self._storage, latest)
            self._latest = latest


def read_part(storage: Storage, path: str) -> Iterator[Outcome]:
    """Yields the outcomes of one batch under `work/`."""
    return map(outcomes.decode, storage.read(path).splitlines())


def redacted(value: Any) -> Any:
    """Returns settings as JSON values, without the secrets in their URLs."""
    if isinstance(value, dict):
        return {str(key): redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(inner) for inner in value]
    return files.redact(value) if isinstance(value, str) else value


def _storable(config: Spec) -> Spec:
    return {key: redacted(value) for key, value in config.items() if key not in RUN_ONLY}
