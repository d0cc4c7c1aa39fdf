"""Samples as tar entries: packed, copied between tars, and read back checked."""

import hashlib
import itertools
import os
import tarfile
from collections.abc import Iterator, Mapping, Sequence

import xxhash

from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import SHARDS, Storage

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
BUFFER_BYTES = 1 << 20
_READ_BYTES = 1 << 22

Bytes = bytes | memoryview


class DamagedShard(DamagedFile):
    def lines(self) -> list[str]:
        return [
            f"{self.finding} Run clipkiln verify on the dataset, then clipkiln build to make the "
            "shard again."
        ]


def sample_pieces(key: str, members: Mapping[str, Bytes]) -> list[Bytes]:
    """Returns the tar entries that webdataset's TarWriter would write, without importing torch.

    The pieces share their memory with the members.
    """
    pieces: list[Bytes] = []
    for suffix, data in sorted(members.items()):
        if not suffix.startswith("_"):  # webdataset keeps such names for itself
            padding = bytes(-len(data) % tarfile.BLOCKSIZE)
            pieces += _header(f"{key}.{suffix}", len(data)), data, padding
    return pieces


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
    return {suffix: data[where] for suffix, where in member_slices(data).items()}


def member_slices(data: bytes) -> dict[str, slice]:
    """Returns where each of a sample's members lies in `data`, by suffix."""
    slices = {}
    position = 0
    while position < len(data):
        name = data[position : position + 100].rstrip(b"\0").decode()
        size = int(data[position + 124 : position + 135], 8)
        position += tarfile.BLOCKSIZE
        slices[name.partition(".")[2]] = slice(position, position + size)
        position += size + -size % tarfile.BLOCKSIZE
    return slices


def meta_of(data: bytes) -> bytes:
    """Returns a sample's `.json` member."""
    return data[member_slices(data)["json"]]


def key_of(data: bytes) -> str:
    return data[: data.index(b".")].decode()


def checksum(*pieces: Bytes) -> int:
    digest = xxhash.xxh3_64()
    for piece in pieces:
        digest.update(piece)
    return digest.intdigest()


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
        adjacent = _follows(before, place)
        if not adjacent or place.offset + place.size - run[0].offset > _READ_BYTES:
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def _follows(before: Place, place: Place) -> bool:
    return place.file == before.file and place.offset == before.offset + before.size


def make_shard(
    storage: Storage, split: str, places: Sequence[Place], temporary: str
) -> tuple[Shard, list[bytes]]:
    """Makes the local file `temporary` a shard of these samples, and returns their `.json` too.

    Every sample is checked on the way.
    """
    digest, metas = hashlib.sha256(), []
    with open(temporary, "wb") as file:
        for data in read_samples(storage, places):
            digest.update(data)
            file.write(data)
            metas.append(meta_of(data))
        digest.update(END_OF_TAR)
        file.write(END_OF_TAR)
    url, size = f"{SHARDS}/{digest.hexdigest()[:32]}.tar", os.path.getsize(temporary)
    return Shard(url, len(places), size, digest.hexdigest(), split), metas
