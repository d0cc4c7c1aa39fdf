"""The table of clips: a row for every clip that was proposed, kept or not."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from clipkiln.reading.clusters import with_clusters
from clipkiln.reading.table import with_described
from clipkiln.records import Rejection
from clipkiln.store import descriptions, notes, tables, tars, upgrade
from clipkiln.store.columns import BUILT_IN, INDEXED, OF_CLIP, column_names
from clipkiln.store.index import Version, current_version, open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.outcomes import ClipOutcome, Outcome, sample_key
from clipkiln.store.storage import Storage

_TYPES = {
    **dict.fromkeys(("key", "source", "split", "reason", "explanation"), pa.string()),
    **dict.fromkeys(("frames", "height", "width", "source_resolution"), pa.int32()),
    "kept": pa.bool_(),
}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.float64()) for name in (*INDEXED, *OF_CLIP)})

_Row = tuple[dict[str, Any], dict[str, Any]]
"""The columns of `_SCHEMA`, and the clip's description."""


def clips(
    dataset: str | os.PathLike[str], where: str | None = None, *, version: int | None = None
) -> pa.Table:
    """Returns every clip of a dataset, kept or rejected, in order of source and time.

    The columns are those of `Dataset.table()`, with `start`, `end`, `kept` and `reason`. `where`
    is a condition in SQL. After a refused first build, it shows what that build would have kept.
    """
    storage = open_storage(dataset)
    current = open_version(storage, version) if version else current_version(storage)
    table = clip_table(storage, current)
    if where is None:
        return table
    from clipkiln.util.conditions import matching_rows  # DuckDB is slow to import

    return table.take(matching_rows(table, where))


def clip_table(storage: Storage, version: Version | None) -> pa.Table:
    """Returns the table of a version, or without one, of the refused first build."""
    latest = notes.latest(storage, version)
    folder = latest and (latest.records if version else latest.refused)
    if not (latest and folder):
        raise notes.no_records(storage)
    rows = list(_rows(storage, folder, latest.rejected if version else folder))
    described = descriptions.as_table([description for _, description in rows])
    table = pa.Table.from_pylist([own for own, _ in rows], _SCHEMA)
    table = with_described(table, described, column_names(described.column_names, BUILT_IN))
    table = with_clusters(table, storage, version)
    return table.sort_by([(name, "ascending") for name in ("source", "start", "key")])


def _rows(storage: Storage, records: str, rejected: str) -> Iterator[_Row]:
    listed = set()
    for outcome in tables.read_outcomes(storage, records):
        if outcome.status != "built":
            listed.add((outcome.source, outcome.reason))
        for number, clip in enumerate(outcome.clips or [None]):
            yield _clip_row(storage, outcome, number, clip)
    for rejection in tables.read_rejections(storage, rejected):
        if (rejection.source, rejection.reason) not in listed:
            yield _unread_row(rejection)


def _clip_row(storage: Storage, outcome: Outcome, number: int, clip: ClipOutcome | None) -> _Row:
    """Without a `clip`, the row stands for a record that gave none."""
    row: dict[str, Any] = {"key": sample_key(outcome.key, number), "source": outcome.source}
    row |= {"split": outcome.split or None, "kept": bool(clip and clip.sample)}
    row |= outcome.facts.columns() if outcome.facts else {}
    meta, why = outcome.meta, clip if clip and clip.reason else outcome
    if why.reason:
        row |= {
            "reason": why.reason,
            "explanation": why.message.removeprefix(f"{outcome.source}: "),
        }
    if clip:
        row |= clip.columns()
        if clip.sample and upgrade.lacks_columns(outcome):
            data = next(tars.read_samples(storage, [clip.sample.place]))
            meta = msgspec.json.decode(tars.meta_of(data))
            if clip.span is None and (times := meta["pts_seconds"]):
                row |= {"start": min(times), "end": max(times) + 1 / meta["fps"]}
        meta = meta | {"scores": clip.scores, "extra": meta.get("extra", {}) | clip.extra}
        meta |= {} if clip.text is None else {"caption": clip.text}
    return row, descriptions.describe(msgspec.json.encode(meta))


def _unread_row(rejection: Rejection) -> _Row:
    """A manifest's row that is bad or repeated, and so never became a record."""
    own = {"source": rejection.source, "reason": rejection.reason, "explanation": str(rejection)}
    return {**own, "kept": False}, {}
