"""The table that every kind of file is opened as, and tests for cells that name files."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import SOURCE_SUFFIXES, frame_files, suffix

Row = dict[str, Any]
Numbered = tuple[int, Row | BadInput]
Rows = Iterator[Numbered]
Grid = Iterator[tuple[int, list[Any] | BadInput]]

SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Header:
    line: int
    """The line of the header; 0 where the table has none and its columns are called 1, 2, ..."""
    cells: list[str]
    score: tuple[int, int]
    """How many names are familiar, and how many there are."""
    names_a_file: bool = False
    """Whether the first row names a file, which proves that it is no header."""


@dataclass(frozen=True)
class Table:
    kind: str
    columns: list[str]
    rows: Callable[[], Rows]
    """Reads the rows from the top, each with its line number."""
    header: Header | None = None
    separator: str = ""
    """With `header`, how a text file was split into these rows."""
    ragged: bool = False
    """Whether rows name their own columns; `columns` is then those of the first rows."""
    under: str = ""
    """The value of `rows=` that leads to these rows."""
    other_lists: list[str] = field(default_factory=list)
    """The other keys that could hold the rows, so that the user must choose."""
    media: list[str] = field(default_factory=list)
    """The columns whose cells were videos or images, and now hold their paths. Videos are first."""

    @property
    def decimal_comma(self) -> bool:
        return self.separator == ";"

    @cached_property
    def sample(self) -> list[Row]:
        return [row for _, row in islice(self.rows(), SAMPLE_ROWS) if isinstance(row, dict)]

    def mapped(self, change: Callable[[Row], Row]) -> "Table":
        def rows() -> Rows:
            return ((n, change(row) if isinstance(row, dict) else row) for n, row in self.rows())

        return replace(ragged(self.kind, rows, self.under), separator=self.separator)


def ragged(kind: str, rows: Callable[[], Rows], under: str = "") -> Table:
    """Makes a table of rows that name their own columns."""
    table = Table(kind, [], rows, ragged=True, under=under)
    table.columns.extend(dict.fromkeys(name for row in table.sample for name in row))
    return table


def most(answers: Iterable[object]) -> bool:
    votes = [bool(answer) for answer in answers]
    return votes.count(True) > votes.count(False)


def is_source(cell: Any) -> bool:
    return isinstance(cell, str) and suffix(cell.strip()) in SOURCE_SUFFIXES


def names_a_file(manifest: Manifest, cell: Any) -> bool:
    """Tells whether a cell is the path or the id of a local video, image or frame folder."""
    name = str(cell).strip() if type(cell) in (str, int) else ""
    if not 0 < len(name) < 1000 or files.is_url(name) or files.is_url(manifest.root):
        return False
    try:
        if is_source(name):
            return files.exists(manifest.locate(name))
        path = manifest.locator.search(manifest.root, [name], ("", "videos"))
        return is_source(path) or (manifest.locator.has(path) and bool(frame_files(path)))
    except BadInput as error:
        return error.reason == "ambiguous_path"


class BadRow(BadInput):
    """A row that cannot be split into columns, with the cell that seems to be its source."""

    def __init__(self, message: str, source: str) -> None:
        super().__init__("bad_row", message)
        self.source = source
