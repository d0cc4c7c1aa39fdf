"""CSV and its relatives. A broken quote costs one line, never its neighbours."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import SOURCE_SUFFIX_PATTERN
from clipkiln.manifests.tabular import cells, columns, grid, headers
from clipkiln.manifests.text import MAX_CELL

Lines = Iterator[tuple[int, str]]

_LONG = ("|||", "||", "###", "##", ":::", "::")
_PADDED_QUOTE = re.compile(r' *"((?:[^"]++|"")*+)" *')


def open_delimited(manifest: Manifest, separator: str | None = None) -> grid.Table | None:
    """Opens the table with the separator that gives the best header, unless one is named."""
    head = list(islice(manifest.lines(), grid.SAMPLE_ROWS))
    separator = (manifest.options.separator or separator or "").replace("\\t", "\t")
    long = [one for one in _LONG if {one in line for _, line in head if one[0] in line} == {True}]
    choices = []
    for delimiter in [separator] if separator else [*long[:1], *",\t;|"]:
        sample = [(n, row) for n, row in split(iter(head), delimiter) if isinstance(row, list)]
        if header := headers.find_header(manifest, sample):
            choices.append((_rank(manifest, header, sample), header, delimiter))
    if not choices:
        return None
    _, header, delimiter = max(choices, key=lambda choice: choice[0])
    kind = "tsv" if delimiter == "\t" else "csv"
    table = headers.table(manifest, kind, header, lambda: split(manifest.lines(), delimiter))
    return replace(table, header=header, separator=delimiter)


def _rank(manifest: Manifest, header: grid.Header, sample: headers.Sample) -> tuple[int, ...]:
    familiar, width = header.score
    is_split = header.line == 0 and width > 1
    numbers = [one for one in manifest.options.columns.values() if one.isdecimal()]
    has_numbers = all(one in header.cells for one in numbers)
    is_even = is_split and len({len(row) for _, row in sample}) == 1
    return familiar, is_split and header.names_a_file, has_numbers, is_even, width


def content_lines(manifest: Manifest) -> Lines:
    """Yields the lines that are neither blank nor comments, without padding."""
    for number, padded in manifest.lines():
        line = padded.strip()
        if line and not (line[0] == "#" and (line[1:2] in ("", " ", "#") or "." not in line)):
            yield number, line


def open_lines(manifest: Manifest, template: str) -> grid.Table:
    """Opens a file whose lines are written like `template`, where a space is any white space."""
    parts = columns.parts(template)
    names = [name for _, name, _ in parts if name is not None]
    texts = [r"\s+".join(map(re.escape, text.split(" "))) for text, _, _ in parts]
    middle = "".join(f"(?>(.*?){text})" for text in texts[1 : len(names)])
    pattern = re.compile(f"{texts[0]}{middle}(.*){''.join(texts[len(names) :])}")
    if not names:
        raise UsageError(f"line={template} names no column. Write it like {{id}} {{caption}}.")

    def rows() -> grid.Rows:
        for number, line in content_lines(manifest):
            if len(line) > MAX_CELL:
                yield number, cells.too_long()
            elif match := pattern.fullmatch(line):
                yield number, dict(zip(names, map(str.strip, match.groups()), strict=True))
            else:
                yield number, grid.BadRow(f"Write the line as {template}.", line.split()[0])

    return grid.Table("csv", names, rows)


class _Feed:
    """Feeds lines to the CSV parser, and can take them back to be parsed again."""

    def __init__(self, starts: Lines, following: Lines) -> None:
        self.starts, self.following = starts, following
        self.taken: list[tuple[int, str]] = []
        self.again: deque[tuple[int, str]] = deque()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        lines = self.following if self.taken else self.starts
        line = self.again.popleft() if self.again else next(lines)
        self.taken.append(line)
        return line[1]

    def skip_quoted(self, swallowed_row: re.Pattern[str]) -> bool:
        """Skips to the end of an open quoted cell. Returns False if the cell holds other rows."""
        if any(swallowed_row.search("\n" + line) for _, line in self.taken[1:]):
            return False
        quotes = sum(line.count('"') for _, line in self.taken)
        while quotes % 2 and (line := next(self, None)) is not None:
            last = self.taken.pop()
            quotes += line.count('"')
            if not line.count('"') % 2 and swallowed_row.search("\n" + line):
                self.again.appendleft(last)
                break
        return True

    def keep_first(self) -> str:
        self.again.extendleft(reversed(self.taken[1:]))
        return self.taken[0][1]


def split(lines: Lines, delimiter: str, following: Lines | None = None) -> grid.Grid:
    """Yields the cells of each row. A row that goes on takes its next lines from `following`."""
    if len(delimiter) > 1 or delimiter in '"\r\n':  # The csv module takes one plain character.
        for number, line in (one for one in lines if one[1].strip()):
            yield number, _split_leniently(line, delimiter) or _broken(line, delimiter)
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    feed = _Feed(lines, following or lines)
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
            text = "".join(text for _, text in feed.taken)
            if len(text) > MAX_CELL and feed.skip_quoted(swallowed_row):
                yield feed.taken[0][0], cells.too_long()
                continue
            row = _split_leniently(text, delimiter)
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
    while position + len(delimiter) <= len(text):
        quoted = _PADDED_QUOTE.match(text, position)
        if quoted and text.startswith(delimiter, quoted.end()):
            cell, end = quoted[1].replace('""', '"'), quoted.end()
        else:
            end = text.index(delimiter, position)
            cell = text[position:end]
            if "\n" in cell or (cell.lstrip().startswith('"') and cell.count('"') % 2):
                return None
        if len(cell) > MAX_CELL:
            return None
        row.append(cell.strip())
        position = end + len(delimiter)
    return row


def _broken(line: str, delimiter: str) -> BadInput:
    if len(line) > MAX_CELL:
        return cells.too_long()
    parts = [part.strip().strip('"') for part in line.split(delimiter)]
    return grid.BadRow(
        'A quote opens a cell and is not closed. Close it, and write "" for a quote inside a cell.',
        next(filter(grid.is_source, parts), parts[0]),
    )
