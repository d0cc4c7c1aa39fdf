"""What the builder notes beside the versions. Losing state/ loses no samples.

A run that changes no sample publishes no version, yet it may have learned something: new
paths or settings, new line numbers, new modification times. That is kept here.
"""

from typing import Any

import msgspec

from clipkiln.store.index import Version
from clipkiln.store.storage import STATE, Storage

_LATEST = f"{STATE}/latest.json"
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


def latest(storage: Storage, version: Version | None) -> Latest | None:
    """Returns what the last run left for the next, or None if no run has ever started."""
    try:
        noted = msgspec.json.decode(storage.read(_LATEST), type=Latest)
        if noted.base == (version.folder if version else ""):
            return noted
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        pass
    if version is None:
        return None
    return Latest(version.folder, version.request, version.config, version.folder, version.folder)


def note_latest(storage: Storage, noted: Latest) -> None:
    storage.write(_LATEST, msgspec.json.encode(noted))


def forget_latest(storage: Storage) -> None:
    for path in (_LATEST, f"{STATE}/records.parquet", f"{STATE}/rejected.parquet"):
        storage.delete(path)


def damaged_shards(storage: Storage) -> set[str]:
    try:
        return msgspec.json.decode(storage.read(_DAMAGED), type=set[str])
    except (FileNotFoundError, msgspec.DecodeError):
        return set()


def note_damaged(storage: Storage, shards: set[str]) -> None:
    if shards:
        storage.write(_DAMAGED, msgspec.json.encode(sorted(shards)))
    else:
        storage.delete(_DAMAGED)
