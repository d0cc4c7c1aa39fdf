"""Checks that a version is what its index says."""

import contextlib
import hashlib
import itertools
import tarfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.store import integrity, notes, tables, tars
from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import Shard, Version, read_index
from clipkiln.store.storage import INDEX, Storage
from clipkiln.store.tars import DamagedShard
from clipkiln.util.processes import usable_cores

_SampleRows = list[dict[str, Any]]


def verify(storage: Storage, version: Version, decode: bool) -> list[DamagedFile]:
    """Reads all of a version's files, and returns a fault for each damaged one."""
    faults = integrity.bookkeeping_faults(storage, version)
    for number, folder in version.history.items():
        if number != version.version:
            try:
                read_index(storage, f"{folder}/{INDEX}")
            except DamagedFile as fault:
                cause = f"{fault.cause}, and {INDEX} lists it as version {number}"
                faults.append(DamagedFile(fault.dataset, fault.file, cause))
    if any(fault.file == INDEX for fault in faults):
        return faults  # it would blame sound shards
    rows = iter(()) if faults else tables.read_rows(storage, version.folder, "samples")
    shards = ((one, list(itertools.islice(rows, one.nsamples))) for one in version.shardlist)
    return [*faults, *_shard_faults(storage, shards, decode)]


def note_findings(storage: Storage, version: Version, faults: list[DamagedFile]) -> bool:
    """Tells the next build which of a version's shards to make again. False if it cannot write."""
    noted = notes.damaged_shards(storage)
    cleared = set() if faults else {shard.url for shard in version.shardlist}
    damaged = {fault.file for fault in faults if isinstance(fault, DamagedShard)}
    if damaged <= noted and not noted & cleared:
        return True
    with contextlib.suppress(ClipkilnError, OSError), storage.writer():
        notes.note_damaged(storage, (notes.damaged_shards(storage) - cleared) | damaged)
        return True
    return False


class Prover:
    """Proves versions whole, and reads a shard that several of them share only once."""

    def __init__(self, storage: Storage, read_shards: bool) -> None:
        self._storage, self._read_shards = storage, read_shards
        self._read: dict[Shard, DamagedFile | None] = {}

    def first_fault(self, version: Version) -> DamagedFile | None:
        storage = self._storage
        if faults := integrity.bookkeeping_faults(storage, version):
            return faults[0]
        if not self._read_shards:
            return next(integrity.absent_shards(storage, version), None)
        unread = [shard for shard in version.shardlist if shard not in self._read]
        found = {f.file: f for f in _shard_faults(storage, ((one, []) for one in unread), False)}
        self._read |= {shard: found.get(shard.url) for shard in unread}
        return next(filter(None, map(self._read.get, version.shardlist)), None)

    def note_shards(self) -> None:
        """Tells the next build which of the shards that were read it must make again."""
        noted = notes.damaged_shards(self._storage) - {shard.url for shard in self._read}
        damaged = {shard.url for shard, fault in self._read.items() if fault}
        notes.note_damaged(self._storage, noted | damaged)


def _shard_faults(
    storage: Storage, shards: Iterable[tuple[Shard, _SampleRows]], decode: bool
) -> Iterator[DamagedShard]:
    """Checks shards in parallel, holding only a few shards' rows at a time."""
    cores = usable_cores()
    checks: deque[tuple[str, Future[str | None]]] = deque()

    def finished(left: int) -> Iterator[DamagedShard]:
        while len(checks) > left:
            url, check = checks.popleft()
            if cause := check.result():
                yield DamagedShard(str(storage), url, cause)

    with ThreadPoolExecutor(cores) as threads:
        for shard, rows in shards:
            checks.append((shard.url, threads.submit(_fault, storage, shard, rows, decode)))
            yield from finished(2 * cores)
        yield from finished(0)


def _fault(storage: Storage, shard: Shard, rows: _SampleRows, decode: bool) -> str | None:
    """Says what is wrong with a shard. Given its rows, it also checks and names each sample."""
    digest = hashlib.sha256()
    try:
        with storage.open(shard.url) as file:
            for row in rows:
                digest.update(data := file.read(row["size"]))
                if len(data) < row["size"]:
                    return f"is cut short, in sample {row['key']}"
                if tars.checksum(data) != row["checksum"] or tars.key_of(data) != row["key"]:
                    return f"fails its checksum, in sample {row['key']}"
            while block := file.read(1 << 20):
                digest.update(block)
            if digest.hexdigest() != shard.sha256:
                return "fails its checksum"
            return _decoding_fault(file, rows) if decode else None
    except FileNotFoundError:
        return "is missing"


def _decoding_fault(shard: BinaryIO, rows: _SampleRows) -> str | None:
    """Reads a shard through webdataset, as users' own readers do, and decodes every member."""
    import av
    from webdataset.tariterators import group_by_keys, tar_file_expander

    from clipkiln.reading.members import decode_frames, decode_member, holds_frames

    shard.seek(0)
    samples = group_by_keys(tar_file_expander([{"url": "", "stream": shard}]))
    for row in rows:
        try:
            members: dict[str, Any] = next(samples, {})
            if members.get("__key__") != row["key"]:
                return f"holds sample {row['key']}, which webdataset does not find"
            for suffix, member in members.items():
                if not (suffix.startswith("__") or holds_frames(suffix)):
                    decode_member(suffix, member)
            for start in range(0, row["frames"], 256) if any(map(holds_frames, members)) else ():
                positions = range(start, min(start + 256, row["frames"]))
                decode_frames(members, positions, (row["height"], row["width"]))
        except BadInput as error:  # only frames=copy stores pictures that it has not decoded
            return f"holds sample {row['key']}, copied from {row['source']}, and {error}"
        except (av.FFmpegError, tarfile.TarError, ValueError, IndexError, OSError) as error:
            return f"holds sample {row['key']}, which cannot be decoded ({error})"
    return None
