"""Checks a version's index and tables, and that its shards exist. It reads no shard."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from clipkiln.store import notes, tables
from clipkiln.store.checksums import DamagedFile, check_file
from clipkiln.store.index import Version, read_index
from clipkiln.store.storage import INDEX, SHARDS, TABLES, Storage

_COLUMNS = ("key", "shard", "offset", "size", "checksum", "frames", "height", "width", "source")


def bookkeeping_faults(storage: Storage, version: Version) -> list[DamagedFile]:
    """Checks the version's tables and its index, and returns a fault for each damaged file."""
    copy_path = f"{version.folder}/{INDEX}"
    faults = []
    try:
        copy = read_index(storage, copy_path)
    except DamagedFile as fault:
        faults.append(fault)
    else:
        if _content(copy) != _content(version):
            return [DamagedFile(str(storage), INDEX, f"differs from its copy, {copy_path}")]
        version = copy  # which has the tables' checksums
    if not version.tables:
        return faults + _unchecksummed_faults(storage, version)
    for name, checksum in version.tables.items():
        faults += _fault_of(check_file, storage, f"{version.folder}/{name}", checksum)
    return faults


def absent_shards(storage: Storage, version: Version) -> Iterator[DamagedFile]:
    """Yields a fault for each shard that is missing, has the wrong size, or has failed a check."""
    sizes, noted = storage.sizes(SHARDS), notes.damaged_shards(storage)
    for shard in version.shardlist:
        fault = functools.partial(DamagedFile, str(storage), shard.url)
        if shard.url not in sizes:
            yield fault("is missing")
        elif sizes[shard.url] != shard.filesize:
            yield fault(f"has {sizes[shard.url]:,} bytes, not {shard.filesize:,}")
        elif shard.url in noted:
            yield fault("was found damaged")


def _content(version: Version) -> Version:
    return replace(version.alone(), tables={}, revision=0)


def _fault_of(check: Callable[..., None], *arguments: object) -> list[DamagedFile]:
    try:
        check(*arguments)
    except DamagedFile as fault:
        return [fault]
    return []


def _unchecksummed_faults(storage: Storage, version: Version) -> list[DamagedFile]:
    """The first release stored no checksums, so its tables are compared with each other."""
    try:
        return _disagreements(storage, version)
    except DamagedFile:
        check = functools.partial(_fault_of, tables.check_readable, storage, version.folder)
        return [fault for name in TABLES for fault in check(name)]


def _disagreements(storage: Storage, version: Version) -> list[DamagedFile]:
    folder = version.folder
    positions = {shard.url: position for position, shard in enumerate(version.shardlist)}
    statuses: Counter[str] = Counter()
    balance = 0  # a sum of hashes compares the two tables' rows in any order, in constant memory
    for outcome in tables.read_outcomes(storage, folder):
        statuses[outcome.status] += 1
        for key, clip, sample in outcome.samples():
            at = sample.place
            row = (key, positions.get(at.file), at.offset, at.size, at.checksum, *clip.shape)
            balance += hash((*row, outcome.source))
    for stored in tables.read_rows(storage, folder, "samples"):
        balance -= hash(tuple(map(stored.get, _COLUMNS)))
    rejected = Counter(one.status for one in tables.read_rejections(storage, folder))
    counted = Counter(version.records)
    agreements = {
        "records": not balance and statuses["built"] == counted["built"],
        "samples": not balance,
        "rejected": rejected + Counter(built=counted["built"]) == counted,
    }
    return [
        DamagedFile(
            str(storage), f"{folder}/{name}.parquet", "disagrees with the version's other files"
        )
        for name, agrees in agreements.items()
        if not agrees
    ]
