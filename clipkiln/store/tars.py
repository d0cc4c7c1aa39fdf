"""Samples as tar entries: written with webdataset, copied between tars, and read back checked."""

import functools
import hashlib
import importlib
import importlib.util
import io
import itertools
import sys
import tarfile
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import xxhash

from clipkiln.errors import ClipkilnError
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import SHARDS, Storage

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
_READ_BYTES = 1 << 22


class DamagedShard(ClipkilnError):
    def __init__(self, dataset: str, file: str, cause: str) -> None:
        super().__init__(dataset, file, cause)
        self.dataset, self.file, self.cause = dataset, file, cause

    def __str__(self) -> str:
        return (
            f"{self.dataset}/{self.file} {self.cause}. Run clipkiln verify on the dataset, "
            "then clipkiln build to make the shard again."
        )


@functools.cache
def _tar_writer() -> Any:
    """webdataset's TarWriter, without the package's `__init__`, which imports torch (3 s)."""
    spec = importlib.util.find_spec("webdataset")
    assert spec is not None and spec.submodule_search_locations
    package = types.ModuleType("_clipkiln_webdataset")
    package.__path__ = list(spec.submodule_search_locations)
    sys.modules.setdefault(package.__name__, package)
    base = importlib.import_module(f"{package.__name__}.writer").TarWriter
    # Its default, tarfile's stream mode, copies every member once per 10 KB.
    return type("TarWriter", (base,), {"tarmode": staticmethod(lambda *_: "w")})


def pack_sample(key: str, members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    writer = _tar_writer()(buffer, user="", group="", encoder=False, mtime=0)
    writer.write({"__key__": key, **members})
    return buffer.getvalue()


def unpack_sample(data: bytes) -> dict[str, bytes]:
    """The members by suffix. `data` has passed its checksum, so the headers are our own."""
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
    """Each place's bytes, checked. Neighbours are fetched together."""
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


def write_shard(storage: Storage, split: str, places: Sequence[Place]) -> Shard:
    temporary = storage.temporary()
    digest = hashlib.sha256()
    with open(temporary, "wb") as file:
        for data in itertools.chain(read_samples(storage, places), [END_OF_TAR]):
            digest.update(data)
            file.write(data)
        size = file.tell()
    url = f"{SHARDS}/{digest.hexdigest()[:32]}.tar"
    storage.put(temporary, url)
    return Shard(url, len(places), size, digest.hexdigest(), split)
