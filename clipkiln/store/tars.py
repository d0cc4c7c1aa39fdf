"""Samples as tar entries: packed, copied between tars, and read back checked."""

import hashlib
import itertools
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence

import xxhash

from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import SHARDS, Storage

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
_READ_BYTES = 1 << 22


class DamagedShard(DamagedFile):
    def lines(self) -> list[str]:
        return [
            f"{self.finding} Run clipkiln verify on the dataset, then clipkiln build to make the "
            "shard again."
        ]


def pack_sample(key: str, members: Mapping[str, bytes]) -> bytes:
    """Returns the tar entries that webdataset's TarWriter would write, without importing torch."""
    pieces: list[bytes] = []
    for suffix, data in sorted(members.items()):
        if not suffix.startswith("_"):  # webdataset keeps such names for itself
            padding = bytes(-len(data) % tarfile.BLOCKSIZE)
            pieces += _header(f"{key}.{suffix}", len(data)), data, padding
    return b"".join(pieces)


def _standard_header(name: str, size: int) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = size, 0o444
    return entry.tobuf()


_BLANK = _standard_header("", 0)
_BLANK_SUM = int(_BLANK[148:154], 8) - sum(_BLANK[124:135])


def _header(name: str, size: int) -> bytes:
    """Patches name, size and checksum into a blank header, which is much faster than tarfile."""
    if len(name) > 100 or not name.isascii() or size >= 8**11:
        return _standard_header(name, size)
    text, digits = name.encode(), b"%011o" % size
    total = b"%06o" % (_BLANK_SUM + sum(text) + sum(digits))
    return b"".join((text, _BLANK[len(text) : 124], digits, _BLANK[135:148], total, _BLANK[154:]))


def unpack_sample(data: bytes) -> dict[str, bytes]:
    """Returns a sample's members by suffix. `data` must have passed its checksum."""
    members = {}
    position = 0
    while position < len(data):
        name = data[position : position + 100].rstrip(b"\0").decode()
        size = int(data[position + 124 : position + 135], 8)
        position += tarfile.BLOCKSIZE
        members[name.partition(".")[2]] = data[position : position + size]
        position += size + -size % tarfile.BLOCKSIZE
    return members


def key_of(data: bytes) -> str:
    return data[: data.index(b".")].decode()


def checksum(data: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(data)


def read_samples(storage: Storage, places: Sequence[Place]) -> Iterator[bytes]:
    """Yields the checksummed bytes of each sample, reading adjacent ones in one request."""
    for run in _runs(places):
        first, last = run[0], run[-1]
        try:
            data = storage.read(first.file, first.offset, last.offset + last.size - first.offset)
        except FileNotFoundError:
            raise DamagedShard(str(storage), first.file, "is missing") from None
        for place in run:
            start = place.offset - first.offset
            sample = data[start : start + place.size]
            if checksum(sample) != place.checksum:
                fault = "is cut short" if len(sample) < place.size else "fails its checksum"
                cause = f"is damaged: the sample at byte {place.offset} {fault}"
                raise DamagedShard(str(storage), place.file, cause)
            yield sample


def _runs(places: Sequence[Place]) -> Iterator[list[Place]]:
    run = list(places[:1])
    for before, place in itertools.pairwise(places):
        adjacent = place.file == before.file and place.offset == before.offset + before.size
        if not adjacent or place.offset - run[0].offset > _READ_BYTES:
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def write_shard(
    storage: Storage, split: str, places: Sequence[Place], note: Callable[[bytes], None]
) -> Shard:
    """Copies samples into a new shard, and calls `note` with each."""
    temporary = storage.temporary()
    digest = hashlib.sha256()
    with open(temporary, "wb") as file:
        for data in itertools.chain(read_samples(storage, places), [END_OF_TAR]):
            digest.update(data)
            file.write(data)
            if data is not END_OF_TAR:
                note(data)
        size = file.tell()
    url = f"{SHARDS}/{digest.hexdigest()[:32]}.tar"
    storage.put(temporary, url)
    return Shard(url, len(places), size, digest.hexdigest(), split)
