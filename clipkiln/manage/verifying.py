"""Checks that a version is what its index says."""

import hashlib
import itertools
import tarfile
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO

from clipkiln.errors import ClipkilnError
from clipkiln.store import tables, tars
from clipkiln.store.index import Shard, Version
from clipkiln.store.storage import Storage
from clipkiln.util.processes import usable_cores


def damaged_shards(storage: Storage, version: Version, decode: bool) -> Iterator[tuple[str, str]]:
    """Yields each damaged shard's path and fault. A damaged table raises ClipkilnError."""
    built = Counter(one.status for one in tables.read_outcomes(storage, version.folder))["built"]
    rejected = sum(1 for _ in tables.read_rejections(storage, version.folder))
    if (built, built + rejected) != (version.records["built"], sum(version.records.values())):
        raise ClipkilnError(f"The tables in {storage}/{version.folder} disagree with its index.")
    rows = tables.read_rows(storage, version.folder, "samples")
    cores = usable_cores()
    checks: deque[tuple[str, Future[str | None]]] = deque()
    with ThreadPoolExecutor(cores) as threads:
        for number, shard in enumerate(version.shardlist, 1):
            own = list(itertools.islice(rows, shard.nsamples))
            checks.append((shard.url, threads.submit(_fault, storage, shard, own, decode)))
            while len(checks) > (2 * cores if number < len(version.shardlist) else 0):
                url, check = checks.popleft()
                if fault := check.result():
                    yield url, fault


def _fault(storage: Storage, shard: Shard, rows: list[dict[str, Any]], decode: bool) -> str | None:
    if len(rows) != shard.nsamples:
        return f"has {len(rows)} rows in the sample table, not {shard.nsamples}"
    digest = hashlib.sha256()
    try:
        with storage.open(shard.url) as file:
            for row in rows:
                digest.update(data := file.read(row["size"]))
                if len(data) < row["size"]:
                    return f"is cut short, in sample {row['key']}"
                if tars.checksum(data) != row["checksum"] or tars.key_of(data) != row["key"]:
                    return f"fails its checksum, in sample {row['key']}"
            digest.update(file.read(2 * tarfile.RECORDSIZE))
            if digest.hexdigest() != shard.sha256:
                return "fails its checksum, at its end"
            return _decoding_fault(file, rows) if decode else None
    except FileNotFoundError:
        return "is missing"


def _decoding_fault(shard: BinaryIO, rows: list[dict[str, Any]]) -> str | None:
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
        except (av.FFmpegError, tarfile.TarError, ValueError, IndexError, OSError) as error:
            return f"holds sample {row['key']}, which cannot be decoded ({error})"
    return None
