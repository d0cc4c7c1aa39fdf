"""Shows the videos and images in a Parquet file's cells as members: `COLUMN/ROW.mp4`."""

import contextlib
import errno
import io
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet

from clipkiln.files.archives.member import CELL, Member, expansion_fault
from clipkiln.util.heartbeat import beat

_SIGNATURES = {
    ".mp4": rb"....(?:ftyp|moov|mdat|wide)", ".mkv": rb"\x1a\x45\xdf\xa3", ".avi": rb"RIFF....AVI",
    ".gif": rb"GIF8[79]a", ".ogv": rb"OggS.{25}theora", ".flv": rb"FLV\x01",
    ".mpg": rb"\0\0\x01\xba", ".ts": rb"G.{187}G.{187}G", ".jpg": rb"\xff\xd8\xff",
    ".png": rb"\x89PNG", ".webp": rb"RIFF....WEBP",
}  # fmt: skip
_BATCH_ROWS = 8
_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


def _open(stream: BinaryIO) -> Any:
    return pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)


def binary_columns(schema: Any) -> list[str]:
    """Names the columns of plain bytes, and those of Hugging Face's `{bytes, path}`."""

    def holds_bytes(kind: Any) -> bool:
        if pa.types.is_struct(kind):
            return any(field.name == "bytes" and holds_bytes(field.type) for field in kind)
        return kind in (pa.binary(), pa.large_binary(), pa.binary_view())

    return [field.name for field in schema if holds_bytes(field.type)]


def class_names(schema: Any) -> dict[str, dict[int, str]]:
    """Returns the names of the ids in each of Hugging Face's `ClassLabel` columns."""
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {
            column: dict(enumerate(feature["names"]))
            for column, feature in features.items()
            if column in schema.names and "names" in feature and feature["_type"] == "ClassLabel"
        }
    return {}


def members(stream: BinaryIO) -> Iterator[Member]:
    try:
        file = _open(stream)
    except _ERRORS as error:
        yield Member("", CELL, fault=f"is cut short or damaged ({error}). Fetch it again")
        return
    for column in binary_columns(file.schema_arrow):
        found, first = [], 0
        for group in range(file.num_row_groups):
            rows = range(first, first := first + file.metadata.row_group(group).num_rows)
            found += _group_members(file, column, group, rows)
        # A cell that is no known medium, among cells that are, fails as a video does.
        if any(member.fault or posixpath.splitext(member.name)[1] for member in found):
            for member in found:
                has_suffix = posixpath.splitext(member.name)[1]
                yield member if has_suffix else member._replace(name=f"{member.name}.mp4")


def _group_members(file: Any, column: str, group: int, rows: range) -> list[Member]:
    about = file.metadata.row_group(group)
    chunks = [about.column(number) for number in range(about.num_columns)]
    fault = max(
        expansion_fault(chunk.total_uncompressed_size, chunk.total_compressed_size)
        for chunk in chunks
    )
    found, reached = [], rows.start
    try:
        for row, cell in zip(rows, () if fault else _cells(file, column, group), strict=False):
            data, path = _content(cell)
            if data is not None:
                name = _name(column, row, path) + _suffix(data)
                found.append(Member(name, CELL, len(data), row, column=column))
            reached = row + 1
    except _ERRORS as error:
        fault = f"its part of the Parquet file is damaged: {error}"
    lost = range(reached, rows.stop)
    return found + [
        Member(_name(column, row, ""), CELL, offset=row, column=column, fault=fault) for row in lost
    ]


def _cells(file: Any, column: str, group: int) -> Iterator[Any]:
    for batch in file.iter_batches(_BATCH_ROWS, [group], [column], use_threads=False):
        beat()
        yield from batch.column(0)


def _content(cell: Any) -> tuple[bytes | None, str]:
    value = cell.as_py()
    return (value["bytes"], value.get("path") or "") if isinstance(value, dict) else (value, "")


def _name(column: str, row: int, path: str) -> str:
    """Names a cell by its row, and by its file's own name if the cell has kept that."""
    own = posixpath.splitext(posixpath.basename(path.replace("\\", "/")))[0]
    folder, name = (re.sub(r"[^\w -]", "_", part)[:100] for part in (column, own))
    return f"{folder}/{row:06}" + (f"/{name}" if name else "")


def _suffix(data: bytes) -> str:
    matches = (suffix for suffix, mark in _SIGNATURES.items() if re.match(mark, data, re.DOTALL))
    return next(matches, "")


def open_member(stream: BinaryIO, member: Member) -> BinaryIO:
    """Reads a cell into memory. Parquet can be entered only at the start of a row group."""
    with stream:
        try:
            file, group, row = _open(stream), 0, member.offset
            while row >= (count := file.metadata.row_group(group).num_rows):
                group, row = group + 1, row - count
            cells = enumerate(_cells(file, member.column, group))
            return io.BytesIO(next(_content(cell)[0] for n, cell in cells if n == row) or b"")
        except pa.ArrowException as error:
            raise OSError(errno.EIO, f"its part of the Parquet file is damaged: {error}") from None
