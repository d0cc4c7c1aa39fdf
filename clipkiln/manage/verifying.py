"""Checks that a version is what its index says."""

import hashlib
import itertools
import tarfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from clipkiln.errors import ClipkilnError
from clipkiln.store import tables, tars
from clipkiln.store.index import Shard, Version
from clipkiln.store.storage import Storage
from clipkiln.util.processes import usable_cores


def damaged_shards(storage: Storage, version: Version, decode: bool) -> Iterator[tuple[str, str]]:
    """Each damaged shard, and what is wrong with it. A damaged table raises ClipkilnError."""
    built = sum(one.status == "built" for one in tables.read_outcomes(storage, version.folder))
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
                if decode and (fault := _decoding_fault(data, row)):
                    return f"holds sample {row['key']}, which {fault}"
            digest.update(file.read(2 * tarfile.RECORDSIZE))
    except FileNotFoundError:
        return "is missing"
    return None if digest.hexdigest() == shard.sha256 else "fails its checksum, at its end"


def _decoding_fault(data: bytes, row: dict[str, Any]) -> str | None:
    import av

    from clipkiln.reading.members import decode_frames, decode_member, holds_frames

    members = tars.unpack_sample(data)
    try:
        for suffix, member in members.items():
            if not holds_frames(suffix):
                decode_member(suffix, member)
        if any(map(holds_frames, members)):
            for start in range(0, row["frames"], 256):
                positions = range(start, min(start + 256, row["frames"]))
                decode_frames(members, positions, (row["height"], row["width"]))
    except (av.FFmpegError, ValueError, IndexError, OSError) as error:
        return f"cannot be decoded ({error})"
    return None
