"""CSV and its relatives. A broken quote costs one line, never its neighbours."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from clipkiln.errors import BadInput
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import SOURCE_SUFFIX_PATTERN
from clipkiln.manifests.tabular import cells, grid
from clipkiln.manifests.text import MAX_CELL

_PADDED_QUOTE = re.compile(r' *"((?:[^"]++|"")*+)" *')


def open_delimited(manifest: Manifest, delimiters: str = ",\t;|") -> grid.Table | None:
    best: tuple[grid.Header, str] | None = None
    head = list(islice(manifest.lines(), grid.SAMPLE_ROWS))
    for delimiter in delimiters:
        sample = [(n, row) for n, row in _split(iter(head), delimiter) if isinstance(row, list)]
        header = grid.find_header(manifest, sample)
        if header and (best is None or _rank(header) > _rank(best[0])):
            best = header, delimiter
    if best is None:
        return None
    header, delimiter = best
    kind = "tsv" if delimiter == "\t" else "csv"
    table = grid.table(manifest, kind, header, lambda: _split(manifest.lines(), delimiter))
    return replace(table, decimal_comma=delimiter == ";")


def _rank(header: grid.Header) -> tuple[int, bool, int]:
    return header.score[0], header.line == 0 and header.score[1] > 1, header.score[1]


class _Feed:
    """Feeds lines to the CSV parser, and can take them back to be parsed again."""

    def __init__(self, lines: Iterator[tuple[int, str]]) -> None:
        self.lines = lines
        self.taken: list[tuple[int, str]] = []
        self.again: deque[tuple[int, str]] = deque()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self.again.popleft() if self.again else next(self.lines)
        self.taken.append(line)
        return line[1]

    def keep_first(self) -> str:
        self.again.extendleft(reversed(self.taken[1:]))
        return self.taken[0][1]


def _split(lines: Iterator[tuple[int, str]], delimiter: str) -> grid.Grid:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    feed = _Feed(lines)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True)
    separator = re.escape(delimiter)
    swallowed_row = re.compile(
        rf"\n.*(?:{SOURCE_SUFFIX_PATTERN} *{separator}|{separator}\S*{SOURCE_SUFFIX_PATTERN}\n)"
    )
    while True:
        feed.taken.clear()
        try:
            row: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            row = _split_leniently("".join(text for _, text in feed.taken), delimiter)
        if row and len(feed.taken) > 1 and any(map(swallowed_row.search, row)):
            row = None
        number = feed.taken[0][0]
        if row is None:
            line = feed.keep_first()
            yield number, _split_leniently(line, delimiter) or _broken(line, delimiter)
        elif any(row := [cell.strip() for cell in row]):
            yield number, row


def _split_leniently(text: str, delimiter: str) -> list[str] | None:
    """Splits a row, allowing padding after a quoted cell and cells such as `"Stop" he says`."""
    text = text.rstrip("\n") + delimiter
    row, position = [], 0
    while position < len(text):
        quoted = _PADDED_QUOTE.match(text, position)
        if quoted and text[quoted.end()] == delimiter:
            cell, end = quoted[1].replace('""', '"'), quoted.end()
        else:
            end = text.index(delimiter, position)
            cell = text[position:end]
            if "\n" in cell or (cell.lstrip().startswith('"') and cell.count('"') % 2):
                return None
        if len(cell) > MAX_CELL:
            return None
        row.append(cell.strip())
        position = end + 1
    return row


def _broken(line: str, delimiter: str) -> BadInput:
    if len(line) > MAX_CELL:
        return cells.too_long()
    parts = [part.strip().strip('"') for part in line.split(delimiter)]
    return grid.BadRow(
        'A quote opens a cell and is not closed. Close it, and write "" for a quote inside a cell.',
        next(filter(grid.is_source, parts), parts[0]),
    )
