"""Unpublished work, which a build can resume from.

work/NAME-CHECKSUM.jsonl   a finished batch's outcomes
work/NAME.part             samples, of one batch or of several
work/NAME.moved            where the samples of NAME.part went, when that was deleted
"""

import contextlib
import functools
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
import xxhash
from msgspec.structs import replace

from clipkiln.store import outcomes
from clipkiln.store.checksums import BAD_JSON, DamagedFile
from clipkiln.store.outcomes import Outcome, Place
from clipkiln.store.storage import SHARDS, WORK, Storage

Moves = dict[int, tuple[str, int]]
"""The new file and offset of each of a part's samples, by its old offset."""


def write_part(storage: Storage, results: Iterable[bytes]) -> None:
    """Stores a batch's encoded outcomes, which marks it as finished."""
    data = b"\n".join(results)
    storage.write(f"{WORK}/{uuid.uuid4().hex}-{xxhash.xxh3_64_hexdigest(data)}.jsonl", data)


def read_part(storage: Storage, path: str) -> list[Outcome]:
    """Returns a batch's outcomes, with their samples at the places where they lie now."""
    data, checksum = storage.read(path), path.removesuffix(".jsonl").partition("-")[2]
    if checksum:  # the first release wrote none
        _check(storage, path, data, checksum)
    try:
        results = list(map(outcomes.decode, data.splitlines()))
    except BAD_JSON as error:
        raise DamagedFile(str(storage), path, f"is damaged ({error})") from None
    moves_of = functools.cache(functools.partial(_moves_of, storage))
    for result in results:
        for number, clip in enumerate(result.clips):
            if clip.sample and moves_of(clip.sample.place.file):
                sample = replace(clip.sample, place=_followed(clip.sample.place, moves_of))
                result.clips[number] = replace(clip, sample=sample)
    return results


def forward(storage: Storage, part: str, moves: Moves) -> None:
    """Deletes a part whose samples are durable elsewhere, and leaves word of where."""
    data = msgspec.json.encode(moves)
    storage.write(_moves_path(part), xxhash.xxh3_64_hexdigest(data).encode() + b"\n" + data)
    storage.delete(part)


class PartsToPack:
    """Deletes each part as soon as the last of its samples is in a shard."""

    def __init__(self, storage: Storage, samples_by_file: Mapping[str, int]) -> None:
        self._storage, self._samples = storage, samples_by_file
        self._moves: dict[str, Moves] = defaultdict(dict)

    def note_packed(self, places: Sequence[Place], shard: str) -> None:
        """`places` are where the samples of the new `shard` came from, in its order."""
        offset = 0
        for place in places if self._storage.is_local else ():  # a bucket does not fill up
            if place.file.startswith(WORK):
                self._moves[place.file][place.offset] = shard, offset
                if len(self._moves[place.file]) == self._samples[place.file]:
                    forward(self._storage, place.file, self._moves.pop(place.file))
            offset += place.size


def shards_in_use(storage: Storage) -> set[str]:
    """Returns the shards that a stopped build had packed, which its outcomes now depend on."""
    files: set[str] = set()
    for path in storage.own_files(WORK):
        with contextlib.suppress(DamagedFile):
            if path.endswith(".moved"):
                files.update(file for file, _ in _read_moves(storage, path).values())
    return files and files & storage.own_files(SHARDS).keys()


def discard(storage: Storage, results: Iterable[Outcome]) -> None:
    """Deletes the parts that hold the samples of these outcomes, which are one batch's."""
    files = {one.place.file for result in results for *_, one in result.samples()}
    for file in files:
        if file.startswith(WORK):
            storage.delete(file)


def clear(storage: Storage) -> None:
    """Deletes every batch: the outcomes first, so that none outlives its samples."""
    for path in sorted(storage.own_files(WORK), key=lambda path: not path.endswith(".jsonl")):
        storage.delete(path)


def _followed(place: Place, moves_of: Callable[[str], Moves]) -> Place:
    while moved := moves_of(place.file).get(place.offset):
        place = Place(*moved, place.size, place.checksum)
    return place


def _moves_path(part: str) -> str:
    return part.removesuffix(".part") + ".moved"


def _moves_of(storage: Storage, file: str) -> Moves:
    with contextlib.suppress(FileNotFoundError):
        if storage.is_local and file.startswith(WORK):
            return _read_moves(storage, _moves_path(file))
    return {}


def _read_moves(storage: Storage, path: str) -> Moves:
    checksum, _, data = storage.read(path).partition(b"\n")
    _check(storage, path, data, checksum.decode(errors="replace"))
    return msgspec.json.decode(data, type=Moves)


def _check(storage: Storage, path: str, data: bytes, checksum: str) -> None:
    if checksum != xxhash.xxh3_64_hexdigest(data):
        raise DamagedFile(str(storage), path, "is damaged: it fails its checksum")
