"""The table of clips: a row for every clip that was proposed, kept or not."""

import dataclasses
import gc
import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from clipkiln.reading.clusters import with_clusters
from clipkiln.reading.table import with_described
from clipkiln.store import descriptions, notes, tables, tars, upgrade
from clipkiln.store.columns import (
    BUILT_IN,
    EXTRA,
    INDEXED,
    OF_CLIP,
    OF_SOURCE,
    SCORES,
    as_text,
    column_names,
)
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

_NO_CLIP = ClipOutcome("", (0, 0, 0))


@dataclasses.dataclass(frozen=True)
class ClipRows:
    """The table of clips, and the record that each of its rows comes from."""

    table: pa.Table
    records: list[Outcome]
    """A manifest's row that never became a record has a stand-in without a key."""
    record_numbers: NDArray[np.int64]
    clip_numbers: NDArray[np.int64]
    """Each row's position among its record's clips."""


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
    return clip_rows(storage, version, folder, latest.rejected if version else folder).table


def clip_rows(storage: Storage, version: Version | None, records: str, rejected: str) -> ClipRows:
    """`records` and `rejected` are the folders that hold those tables."""
    collects = gc.isenabled()
    gc.disable()  # it would walk the records again and again, which triples the time
    try:
        rows = _sorted_rows(list(_records(storage, records, rejected)))
    finally:
        if collects:
            gc.enable()
    return dataclasses.replace(rows, table=with_clusters(rows.table, storage, version))


def _records(storage: Storage, records_folder: str, rejected_folder: str) -> Iterator[Outcome]:
    listed = set()
    for record in tables.read_outcomes(storage, records_folder):
        if record.status != "built":
            listed.add((record.source, record.reason))
        yield _completed(storage, record) if upgrade.lacks_columns(record) else record
    for row in tables.read_rejections(storage, rejected_folder):
        if (row.source, row.reason) not in listed:
            yield Outcome(
                key="", source=row.source, manifest=row.manifest, line=row.line, split="",
                fingerprint="", status=row.status, reason=row.reason, message=str(row),
            )  # fmt: skip


def _completed(storage: Storage, record: Outcome) -> Outcome:
    """Adds the columns and spans that only the record's samples know."""
    clips, meta = list(record.clips), record.meta
    for number, clip in enumerate(record.clips):
        if clip.sample:
            data = next(tars.read_samples(storage, [clip.sample.place]))
            meta = msgspec.json.decode(tars.meta_of(data))
            span, times = clip.span, meta["pts_seconds"]
            if span is None and times:
                span = min(times), max(times) + 1 / meta["fps"]
            clips[number] = replace(
                clip, span=span, text=meta.get("caption"), extra=meta.get("extra", {}) | clip.extra
            )
    return replace(record, clips=clips, meta=record.meta or meta | {"caption": "", "scores": {}})


def _sorted_rows(records: list[Outcome]) -> ClipRows:
    counts = np.array([len(record.clips) or 1 for record in records], np.int64)
    owners = np.repeat(np.arange(len(records)), counts)
    numbers = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    pairs = [(record, clip) for record in records for clip in record.clips or [_NO_CLIP]]
    shared, own = _record_columns(records), _clip_columns(pairs, numbers.tolist())
    columns = {name: pa.array(cells, _SCHEMA.field(name).type) for name, cells in own.items()}
    for name, cells in shared.items():
        columns[name] = pa.array(cells, _SCHEMA.field(name).type).take(owners)
    described = _described(records, owners, [clip for _, clip in pairs])
    names = column_names(described.column_names, BUILT_IN)
    table = with_described(pa.table(columns, _SCHEMA), described, names)
    order = pc.sort_indices(table, [(name, "ascending") for name in ("source", "start", "key")])
    return ClipRows(table.take(order), records, owners[order], numbers[order])


def _record_columns(records: list[Outcome]) -> dict[str, list[Any]]:
    facts = [record.facts.columns() if record.facts else {} for record in records]
    return {name: [known.get(name) for known in facts] for name in OF_SOURCE} | {
        "source": [record.source for record in records],
        "split": [record.split or None for record in records],
    }


def _clip_columns(pairs: list[tuple[Outcome, ClipOutcome]], numbers: list[int]) -> dict[str, Any]:
    causes = [(clip if clip.reason else record, record.source) for record, clip in pairs]
    shapes = [(None,) * 3 if clip is _NO_CLIP else clip.shape for _, clip in pairs]
    spans = [clip.span or (None, None) for _, clip in pairs]
    keys = (record.key for record, _ in pairs)
    return {
        "key": [sample_key(key, n) if key else None for key, n in zip(keys, numbers, strict=True)],
        "kept": [clip.sample is not None for _, clip in pairs],
        "reason": [cause.reason or None for cause, _ in causes],
        "explanation": [
            cause.message.removeprefix(f"{source}: ") if cause.reason else None
            for cause, source in causes
        ],
        **{name: [s[n] for s in shapes] for n, name in enumerate(("frames", "height", "width"))},
        **{name: [span[n] for span in spans] for n, name in enumerate(("start", "end"))},
    }


def _described(
    records: list[Outcome], owners: NDArray[np.int64], clips: list[ClipOutcome]
) -> pa.Table:
    """Describes each record once, and lays its clips' own values over that."""
    rows = [descriptions.describe(msgspec.json.encode(r.meta)) if r.key else {} for r in records]
    shared = descriptions.as_table(rows).take(owners)
    columns = dict(zip(shared.column_names, shared.columns, strict=True))
    for name in set[str]().union(*(clip.scores for clip in clips)):
        columns[SCORES + name] = pa.array([clip.scores.get(name) for clip in clips], pa.float64())
    texts = {"caption": [clip.text for clip in clips]}
    for name in set[str]().union(*(clip.extra for clip in clips)):
        texts[EXTRA + name] = [as_text(clip.extra.get(name)) for clip in clips]
    for name, cells in texts.items():
        own = pa.array(cells, pa.string())
        columns[name] = pc.coalesce(own, columns[name]) if name in columns else own
    return pa.table(columns)
