"""Records as the rows of Arrow tables, so that millions can be compared without Python objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from clipkiln.records import Record, Rejection, Segment

TABLE_ROWS = 100_000
SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "path": pa.string(),
        "manifest": pa.string(),
        "line": pa.int64(),
        "content": pa.string(),
    }
)
_TABLE_BYTES = 64 << 20


class RowContent(msgspec.Struct, omit_defaults=True):
    """The fields of a record that have no column of their own, and are stored as JSON."""

    caption: str | None = None
    labels: tuple[str | int, ...] = ()
    start: float | None = None
    end: float | None = None
    first_frame: int | None = None
    frame_count: int | None = None
    split: str | None = None
    segments: tuple[Segment, ...] = ()
    files: dict[str, str] = {}
    extra: dict[str, Any] = {}
    subtitles_stamp: str = ""
    variants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Clean:
    """Records that were made in Arrow, with what a scan would have learned from each."""

    rows: pa.Table
    labels: set[str | int]
    splits: set[str | None]
    extra_columns: set[str]
    uncaptioned: int


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(RowContent).decode


def to_record(source: str, path: str, manifest: str, line: int, content: str) -> Record:
    """Makes the record that one row of `Scan.tables` stands for."""
    rest = msgspec.structs.asdict(_decode(content))
    return Record(source=source, path=path, manifest=manifest, line=line, **rest)


def batched(entries: Iterable[Record | Rejection]) -> Iterator[pa.Table | Rejection]:
    """Gathers the records into tables, and passes each rejection on at once."""
    rows: list[tuple[str, str, str, int, bytes]] = []
    size = 0
    for one in entries:
        if isinstance(one, Rejection):
            yield one
            continue
        content = _encode(
            RowContent(
                one.caption, tuple(one.labels), one.start, one.end, one.first_frame,
                one.frame_count, one.split, tuple(one.segments), one.files, one.extra,
                one.subtitles_stamp, one.variants,
            )
        )  # fmt: skip
        rows.append((one.source, one.path, one.manifest, one.line, content))
        size += len(content)
        if len(rows) == TABLE_ROWS or size > _TABLE_BYTES:
            yield pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)
            rows, size = [], 0
    if rows:
        yield pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)


def merged(clean: pa.Table, others: Iterable[Record | Rejection]) -> Iterator[pa.Table | Rejection]:
    """Puts the other records of a block between its clean ones, by line."""
    tables = [clean]
    for item in batched(others):
        if isinstance(item, Rejection):
            yield item
        else:
            tables.append(item)
    rows = pa.concat_tables(tables).sort_by("line") if tables[1:] else clean
    for start in range(0, len(rows), TABLE_ROWS):
        yield rows.slice(start, TABLE_ROWS)
