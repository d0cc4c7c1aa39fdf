"""What a run finds in its dataset, and what it notes for the next if it publishes nothing."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from clipkiln import files
from clipkiln.conf.composition import Config
from clipkiln.conf.schema import RUN_ONLY
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.store import integrity, notes, tables, work
from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import Version, current_version, with_full_history
from clipkiln.store.numbering import next_folder
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import INDEX, STATE, WORK, Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Spec, changed_keys
from clipkiln.util.wording import amount


class PreviousRun:
    """The dataset as this run found it. Making one reads the index and lists the files."""

    def __init__(self, storage: Storage, config: Config) -> None:
        self._storage = storage
        self.notes: list[str] = []
        """What the user should know about the damaged files that this run does without."""
        self._damaged_files: set[str] = set()
        self.version = version = self._checked(current_version(storage))
        self._latest, self._noted = self._usable_notes()
        self.stored_config = self._latest.config
        self.request, self.config = _storable(config.request), _storable(config.resolved)
        """This run's settings, as they are kept with the dataset."""
        self.changed_keys = changed_keys(self._latest.config, self.config) if version else []
        absent = list(integrity.absent_shards(storage, version)) if version else []
        if absent:
            count = amount(len(absent), "shard")
            self.notes.append(f"{absent[0].finding} The build makes {count} again.")
        self.lost_shards = {fault.file for fault in absent}
        listed = version.shardlist if version else []
        self.shards = [shard for shard in listed if shard.url not in self.lost_shards]
        """The current version's shards that are not known to be damaged."""
        self._work = storage.own_files(WORK).keys() - notes.damaged_shards(storage)
        highest = version.highest_number if version else 0
        self.next_folder = functools.cache(functools.partial(next_folder, storage, highest))
        """Names a new version's folder from its digest, the same if publishing is tried again."""

    def _checked(self, version: Version | None) -> Version | None:
        """Notes the version's damaged files. Only a damaged index.json is beyond a build."""
        if version is None:
            return None
        version = with_full_history(self._storage, version)
        for fault in integrity.bookkeeping_faults(self._storage, version):
            if fault.file == INDEX:
                raise fault
            self._damaged_files.add(fault.file)
            self.notes.append(f"{fault.finding} A new version takes this one's place.")
        if f"{version.folder}/{INDEX}" in self._damaged_files:  # it could not be opened again
            del version.history[version.version]
        return version

    def _usable_notes(self) -> tuple[notes.Latest, notes.Latest | None]:
        """Returns the last run's notes without damaged tables, and as stored if that is sound."""
        found, faults = notes.checked_latest(self._storage, self.version)
        self.notes += map(_dropped, faults)
        latest = found or notes.Latest("", {}, {}, "", "")
        for name, folder in {"records": latest.records, "rejected": latest.rejected}.items():
            if f"{folder}/{name}.parquet" in self._damaged_files:
                latest = replace(latest, **{name: ""})
        return latest, None if faults else found

    def already_holds(self, version: Version) -> bool:
        """Whether the current version equals this one, and its index and tables are whole."""
        current = self.sound_version
        return current is not None and _contents(current) == _contents(version)

    @property
    def built(self) -> int:
        """The number of records in the current version."""
        return self.version.records["built"] if self.version else 0

    @property
    def readable(self) -> set[str]:
        """The shards and parts whose samples may be reused."""
        unpublished = work.shards_in_use(self._storage) if self._work else set()
        if unpublished:
            unpublished -= self.lost_shards | notes.damaged_shards(self._storage)
        return self._work | unpublished | {shard.url for shard in self.shards}

    @property
    def records_folder(self) -> str:
        """The folder with the newest sound table of records; empty if there is none."""
        return self._latest.records

    @property
    def sound_version(self) -> Version | None:
        """The current version, if its index and tables are whole."""
        return None if self._damaged_files else self.version

    def stored_outcomes(self) -> Iterator[Outcome]:
        folder = self.records_folder
        return tables.read_outcomes(self._storage, folder) if folder else iter(())

    def unpublished_outcomes(self) -> Iterator[Outcome]:
        """Yields the outcomes of the batches that a stopped build has left under `work/`."""
        for path in sorted(self._work):
            try:
                yield from work.read_part(self._storage, path) if path.endswith(".jsonl") else ()
            except DamagedFile as fault:
                self.notes.append(_dropped(fault))

    def note_start(self) -> None:
        """Stores the settings of a first build, so that `build output=DS` can resume it."""
        self._note(request=self.request, config=self.config)

    def note_refusal(self, ledger: Ledger, records: Iterable[pa.Table]) -> None:
        """Stores the tables of a result that is not published, for `clips` and `info`."""
        tables.write_table(self._storage, notes.REFUSED, "records", records)
        tables.write_rejections(self._storage, notes.REFUSED, ledger.rejections())
        self._note(refused=notes.REFUSED)

    def note_no_change(self, ledger: Ledger, learned: Iterable[pa.Table] | None) -> None:
        """Stores new settings, line numbers and any `learned` table of records under `state/`."""
        if learned is not None:
            self._note_table(
                "records", tables.write_table(self._storage, STATE, "records", learned)
            )
        noted = tables.read_rejections(self._storage, self._latest.rejected)
        if any(old != new for old, new in itertools.zip_longest(noted, ledger.rejections())):
            checksum = tables.write_rejections(self._storage, STATE, ledger.rejections())
            self._note_table("rejected", checksum)
        was_refused = self._latest.refused
        self._note(request=self.request, config=self.config, refused="")
        if was_refused:
            notes.forget_tables(self._storage, notes.REFUSED)

    def _note_table(self, name: str, checksum: str) -> None:
        self._note(tables=self._latest.tables | {name: checksum}, **{name: STATE})

    def _note(self, **changes: Any) -> None:
        self._latest = replace(self._latest, **changes)
        if self._latest != self._noted:
            notes.note_latest(self._storage, self._latest)
            self._noted = self._latest


def _dropped(fault: DamagedFile) -> str:
    return f"{fault.finding} It is only a cache, and the build does without it."


def _contents(version: Version) -> str:
    """The digest covers `read`, but an index without a checksum may have had that changed."""
    return fingerprint(version.digest, version.read)


def redacted(value: Any) -> Any:
    """Returns settings as JSON values, without the secrets in their URLs."""
    if isinstance(value, dict):
        return {str(key): redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(inner) for inner in value]
    return files.redact(value) if isinstance(value, str) else value


def _storable(config: Spec) -> Spec:
    return {key: redacted(value) for key, value in config.items() if key not in RUN_ONLY}
