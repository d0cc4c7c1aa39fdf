"""A finished batch under work/: its samples in NAME.part, its outcomes in NAME-CHECKSUM.jsonl."""

from collections.abc import Iterable

import xxhash

from clipkiln.store import outcomes
from clipkiln.store.checksums import BAD_JSON, DamagedFile
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import WORK, Storage


def write_part(storage: Storage, name: str, results: Iterable[Outcome]) -> str:
    """Stores a batch's outcomes, which marks it as finished, and returns their path."""
    data = b"\n".join(map(outcomes.encode, results))
    path = f"{name}-{xxhash.xxh3_64_hexdigest(data)}.jsonl"
    storage.write(path, data)
    return path


def read_part(storage: Storage, path: str) -> list[Outcome]:
    data, checksum = storage.read(path), path.removesuffix(".jsonl").partition("-")[2]
    if checksum and checksum != xxhash.xxh3_64_hexdigest(data):  # the first release wrote none
        raise DamagedFile(str(storage), path, "is damaged: it fails its checksum")
    try:
        return list(map(outcomes.decode, data.splitlines()))
    except BAD_JSON as error:
        raise DamagedFile(str(storage), path, f"is damaged ({error})") from None


def samples_path(outcomes_path: str) -> str:
    return outcomes_path.removesuffix(".jsonl").partition("-")[0] + ".part"


def clear(storage: Storage) -> None:
    """Deletes every batch. Sorting puts its outcomes first, so none outlives its samples."""
    for path in sorted(storage.own_files(WORK)):
        storage.delete(path)
