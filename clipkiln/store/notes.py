"""What the builder notes beside the versions. Losing state/ loses no samples.

A run that changes no sample publishes no version, yet it may have learned something: new
paths or settings, new line numbers, new modification times. That is kept here.
"""

from typing import Any

import msgspec
from msgspec.structs import replace

from clipkiln.errors import ClipkilnError
from clipkiln.store import checksums
from clipkiln.store.checksums import BAD_JSON, CHECKSUM, DamagedFile
from clipkiln.store.index import Version, require_dataset
from clipkiln.store.storage import LATEST, STATE, Storage

REFUSED = f"{STATE}/refused"
"""The folder with the tables of a run whose result was not published."""

_DAMAGED = f"{STATE}/damaged.json"


class Latest(msgspec.Struct, frozen=True):
    """The last run's settings and tables, which may be newer than the current version's."""

    base: str
    """The folder of the version that was current during that run; empty if there was none."""
    request: dict[str, Any]
    config: dict[str, Any]
    records: str
    rejected: str
    """`records` and `rejected` name the folder with that table's newest copy, if there is one."""
    tables: dict[str, str] = {}
    """The SHA-256 of each table under state/, by the table's name."""
    refused: str = ""
    """REFUSED if the last run was refused, and empty otherwise."""


def latest(storage: Storage, version: Version | None) -> Latest | None:
    """Returns what the last run left for the next, or None if no run has ever started."""
    return checked_latest(storage, version)[0]


def checked_latest(
    storage: Storage, version: Version | None
) -> tuple[Latest | None, list[DamagedFile]]:
    """Returns `latest`, and the damaged notes for which it falls back on the version itself."""
    base = version.folder if version else ""
    published = Latest(base, version.request, version.config, base, base) if version else None
    try:
        noted = _read_latest(storage)
    except DamagedFile as fault:
        return published, [fault]
    if noted is None or noted.base != base:
        return published, []
    faults = []
    for name, folder in {"records": noted.records, "rejected": noted.rejected}.items():
        try:
            if folder == STATE and name in noted.tables:
                checksums.check_file(storage, f"{STATE}/{name}.parquet", noted.tables[name])
            elif folder == STATE:  # the first release noted no checksums
                from clipkiln.store import tables  # slow to import

                tables.check_readable(storage, STATE, name)
        except DamagedFile as fault:
            faults.append(fault)
            folder = base
        noted = replace(noted, **{name: STATE if folder == STATE else base})
    return replace(noted, refused=noted.refused and REFUSED), faults


def _read_latest(storage: Storage) -> Latest | None:
    try:
        document = msgspec.json.decode(storage.read(LATEST), type=dict[str, Any])
        noted = msgspec.convert(document, Latest)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except BAD_JSON as error:
        raise DamagedFile(str(storage), LATEST, f"is damaged ({error})") from None
    if document.keys() & {CHECKSUM, "tables"} and not checksums.has_right_checksum(document):
        raise DamagedFile(str(storage), LATEST, "is damaged: it fails its checksum")
    return noted


def note_latest(storage: Storage, noted: Latest) -> None:
    storage.write(LATEST, checksums.with_checksum(noted))


def forget_latest(storage: Storage) -> None:
    storage.delete(LATEST)
    forget_tables(storage, STATE)
    forget_tables(storage, REFUSED)


def forget_tables(storage: Storage, folder: str) -> None:
    for name in ("records", "rejected"):
        storage.delete(f"{folder}/{name}.parquet")


def no_records(storage: Storage) -> ClipkilnError:
    """Returns the error for a place where no run has come as far as a result."""
    require_dataset(storage)
    return ClipkilnError(f"The first build of {storage} has not finished. Run it again.")


def damaged_shards(storage: Storage) -> set[str]:
    try:
        return msgspec.json.decode(storage.read(_DAMAGED), type=set[str])
    except (FileNotFoundError, *BAD_JSON):
        return set()


def note_damaged(storage: Storage, shards: set[str]) -> None:
    if shards:
        storage.write(_DAMAGED, msgspec.json.encode(sorted(shards)))
    else:
        storage.delete(_DAMAGED)
