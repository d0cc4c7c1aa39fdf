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
    rows = []
    for found in read_rows(storage, version.folder, "samples", columns):
        shard = version.shardlist[found["shard"]]
        if request.split in (None, shard.split):
            shape = found["frames"], found["height"], found["width"]
            place = Place(shard.url, found["offset"], found["size"], found["checksum"])
            rows.append(Row(found["key"], found["source"], shard.split, shape, place))
    if request.where:
        rows = _matching(storage, version, rows, request.where)
    return rows


def _matching(storage: Storage, version: Version, rows: list[Row], condition: str) -> list[Row]:
    raise NotImplementedError
