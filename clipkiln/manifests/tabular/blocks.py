"""Reads CSV and Parquet as blocks of Arrow columns, leaving awkward rows to the row reader."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from clipkiln.manifests import text
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.tabular import delimited, grid, headers, sheets
from clipkiln.manifests.tabular.jsons import as_row

Mask = NDArray[np.bool_]

BLOCK_CHARACTERS = 4 << 20
BLOCK_ROWS = 1 << 15

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""The characters that `str.strip` removes."""


@dataclass(frozen=True)
class Block:
    cells: pa.Table
    """The rows that Arrow reads just as the row reader does."""
    lines: NDArray[np.int64]
    rest: Callable[[Mask], list[grid.Numbered]]
    """Reads all other rows, and those of `cells` that a mask leaves out. It clears the mask for a
    line that turns out to lie inside another row's quotes."""


def mask(flags: pa.Array) -> Mask:
    """Converts Arrow's booleans to NumPy's, with False for null."""
    return np.array(pc.fill_null(flags, False), dtype=bool)


def blocks(manifest: Manifest, table: grid.Table) -> Iterator[Block] | None:
    """Returns None for a table that only the row reader can read."""
    if table.ragged:
        return None
    if table.kind == "parquet":
        with sheets.parquet_file(manifest) as file:
            is_flat = all(_is_flat(column.type) for column in file.schema_arrow)
        return _parquet(manifest, table.columns) if is_flat else None
    if table.header and table.header.line and re.fullmatch("[,;|\t]", table.separator):
        return _delimited(manifest, table.header, table.separator)
    return None


def _is_flat(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    others = (pa.string(), pa.large_string(), pa.bool_(), pa.null(), pa.float32(), pa.float64())
    return pa.types.is_integer(kind) or kind in others


def _parquet(manifest: Manifest, names: list[str]) -> Iterator[Block]:
    def rest(cells: pa.Table, first: int, kept: Mask) -> list[grid.Numbered]:
        rows = map(as_row, cells.filter(~kept).to_pylist())
        return list(zip((first + np.flatnonzero(~kept)).tolist(), rows, strict=True))

    with sheets.parquet_file(manifest) as file:
        first = 1
        for batch in file.iter_batches(BLOCK_ROWS, columns=names, use_threads=False):
            batch.validate(full=True)
            cells = pa.table(batch)
            yield Block(cells, first + np.arange(len(cells)), partial(rest, cells, first))
            first += len(cells)


def _delimited(manifest: Manifest, header: grid.Header, separator: str) -> Iterator[Block]:
    names = headers.column_names(manifest, header)
    # A NUL stands for a byte that is not text, and the row reader drops marks at a line's start.
    odd = r"\x00\x1a\x{feff}"
    cell = rf'(?:"(?:[^"{odd}]|"")*"| *(?:[^ "{separator}{odd}][^{separator}{odd}]*)?)'
    pattern = f"^{f'[{separator}]'.join([cell] * len(names))}$"

    def rest(lines: _Lines, numbers: NDArray[np.int64], kept: Mask) -> list[grid.Numbered]:
        starts = lines.apart_from(numbers[kept])
        rows = delimited.split(starts, separator, lines.following())
        found = list(headers.table(manifest, "csv", header, lambda: rows).rows())
        kept &= ~np.isin(numbers, lines.continued)
        return found

    with text.open_text(manifest.path, manifest.encoding) as stream:
        first = 1
        while chunk := stream.read(BLOCK_CHARACTERS) + stream.readline(text.MAX_LINE):
            lines = _Lines(manifest, stream, chunk, first)
            sizes = np.asarray(pc.binary_length(lines.array))
            regular = mask(pc.match_substring_regex(lines.array, pattern))
            regular &= (sizes > 0) & (sizes < text.MAX_CELL)
            regular[: max(header.line + 1 - first, 0)] = False
            numbers = first + np.flatnonzero(regular)
            cells = _parse(lines.array.filter(regular), names, separator)
            yield Block(cells, numbers, partial(rest, lines, numbers))
            first = max(first + len(regular), lines.next)


def _parse(lines: pa.Array, names: list[str], separator: str) -> pa.Table:
    if not len(lines):
        return pa.table({name: pa.array([], pa.string()) for name in names})
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    cells = pyarrow.csv.read_csv(
        joined,
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(joined) + 1),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return pa.table([pc.utf8_trim(column, SPACES) for column in cells.columns], names)


class _Lines:
    """The lines of one block. A quoted cell may go on past them, into the rest of the stream."""

    def __init__(self, manifest: Manifest, stream: TextIO, chunk: str, first: int) -> None:
        self._path, self._stream, self._chunk, self._first = manifest.path, stream, chunk, first
        self._texts: list[str] = []
        try:
            whole = pa.array([chunk.removesuffix("\n")])
        except UnicodeEncodeError:
            whole = pa.array([re.sub("[\ud800-\udfff]", "\0", chunk.removesuffix("\n"))])
        self.array = pc.split_pattern(whole, "\n").flatten()
        self.next = first
        """The number of the line after the last one that was handed out."""
        self.continued: list[int] = []

    def apart_from(self, numbers: NDArray[np.int64]) -> Iterator[tuple[int, str]]:
        wanted = np.ones(len(self.array), bool)
        wanted[numbers - self._first] = False
        for number in (self._first + np.flatnonzero(wanted)).tolist():
            if number >= self.next:
                yield self._take(number)

    def following(self) -> Iterator[tuple[int, str]]:
        """Yields, each time, the line after the last one that was handed out."""
        while True:
            if self.next - self._first == len(self._texts):
                if not (more := self._stream.readline(text.MAX_LINE)):
                    return
                self._texts.append(more)
            self.continued.append(self.next)
            yield self._take(self.next)

    def _take(self, number: int) -> tuple[int, str]:
        self._texts = self._texts or io.StringIO(self._chunk).readlines()
        self.next = number + 1
        return number, text.checked_line(self._path, number, self._texts[number - self._first])
