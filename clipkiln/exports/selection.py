"""Chooses the samples of an export."""

from typing import NamedTuple

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.exports.request import ExportRequest
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.store.tables import read_rows

Shape = tuple[int, int, int]
"""Frames, height and width."""


class Row(NamedTuple):
    """What the sample table says about one sample."""

    key: str
    source: str
    split: str
    shape: Shape
    place: Place


def select(storage: Storage, version: Version, request: ExportRequest) -> list[Row]:
    """Returns the rows of the requested split that meet the condition, in the shards' order."""
    if request.split is not None and request.split not in version.splits:
        raise UsageError(
            f"{storage} has no split {request.split!r}. "
            f"{did_you_mean(request.split, version.splits)}"
        )
    columns = ["key", "source", "shard", "offset", "size", "checksum", "frames", "height", "width"]
    matching = _matching(storage, version, request.where) if request.where else None
    rows = []
    for number, found in enumerate(read_rows(storage, version.folder, "samples", columns)):
        shard = version.shardlist[found["shard"]]
        if request.split in (None, shard.split) and (matching is None or number in matching):
            shape = found["frames"], found["height"], found["width"]
            place = Place(shard.url, found["offset"], found["size"], found["checksum"])
            rows.append(Row(found["key"], found["source"], shard.split, shape, place))
    if not rows:
        raise UsageError(f"No sample of {storage} meets {request.where!r}. Widen the condition.")
    return rows


def _matching(storage: Storage, version: Version, condition: str) -> set[int]:
    from clipkiln.reading.conditions import matching_samples  # DuckDB is slow to import

    return set(matching_samples(storage, version, condition).tolist())
