"""Turns rows of cells, from a text file or a sheet, into a table with named columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import SOURCE_SUFFIXES, suffix
from clipkiln.manifests.tabular import columns

Row = dict[str, Any]
Rows = Iterator[tuple[int, Row | BadInput]]
Grid = Iterator[tuple[int, list[Any] | BadInput]]
Sample = Sequence[tuple[int, list[Any]]]

SAMPLE_ROWS = 100

_KNOWN = frozenset({name for names in columns.USUAL.values() for name in names} | {"youtubeid"})


@dataclass(frozen=True)
class Table:
    kind: str
    columns: list[str]
    rows: Callable[[], Rows]
    """Reads the rows from the top, each with its line number."""
    decimal_comma: bool = False
    ragged: bool = False
    """Whether rows name their own columns; `columns` is then those of the first rows."""


@dataclass(frozen=True)
class Header:
    line: int
    """The line of the header; 0 where the table has none and its columns are called 1, 2, ..."""
    cells: list[str]
    score: tuple[int, int]
    """How many names are familiar, and how many there are."""


def most(answers: Iterable[object]) -> bool:
    votes = [bool(answer) for answer in answers]
    return votes.count(True) > votes.count(False)


def is_source(cell: Any) -> bool:
    return isinstance(cell, str) and suffix(cell.strip()) in SOURCE_SUFFIXES


def find_header(manifest: Manifest, sample: Sample) -> Header | None:
    """Picks the row above the data that has the most familiar names. Rows above it are titles."""
    chosen = manifest.options.columns.values()
    known = _KNOWN | {columns.key(name) for each in chosen for name in columns.named_in(str(each))}
    is_wide = most(len([cell for cell in row if cell]) > 1 for _, row in sample)
    best = None
    for line, row in sample:
        names = ["" if cell is None else str(cell).strip() for cell in row]
        filled = [name for name in names if name]
        # A title may end in a file name too, but it stands alone.
        if any(map(is_source, row)) and (len(filled) > 1 or not is_wide):
            if best and (best.score[0] or best.score[1] >= len(filled)):
                break
            return Header(0, [str(n + 1) for n in range(len(row))], (0, len(filled)))
        familiar = {columns.key(name) for name in filled if not name.isdigit()} & known
        score = (len(familiar), len(filled))
        # Under a header that has a gap or an extra cell in a row, the header still wins.
        if filled and (best is None or score > (best.score[0], 2 * best.score[1] - 1)):
            best = Header(line, names, score)
    return best


def table(manifest: Manifest, kind: str, header: Header, grid: Callable[[], Grid]) -> Table:
    names: list[str] = []
    for position, cell in enumerate(header.cells, 1):
        name = cell or f"column_{position}"
        if name in names:
            if columns.key(name) in _KNOWN:
                raise UsageError(
                    f"{manifest.name}:{header.line}: two columns are called {name}. Rename one."
                )
            name = f"{name}_{position}"
        names.append(name)
    unnamed = [name for name, cell in zip(names, header.cells, strict=True) if not cell]
    needed = max(position for position, cell in enumerate(header.cells, 1) if cell)

    def rows() -> Rows:
        for line, cells in grid():
            if line <= header.line:
                if line < header.line:
                    manifest.note(f"the header is on line {header.line}; lines above are skipped.")
            elif isinstance(cells, BadInput):
                yield line, cells
            elif header.line and cells == header.cells:
                manifest.note("rows that repeat the header are skipped.")
            elif len(cells) == len(names) or (len(cells) >= needed and _fits(cells, len(names))):
                row = dict(zip(names, cells, strict=False))
                for name in unnamed:
                    if row.get(name, "") in ("", None):
                        row.pop(name, None)
                yield line, row
            elif str(cells[0]).startswith(("#", "```")) and not any(map(is_source, cells)):
                manifest.note("comment lines are skipped.")
            else:
                yield line, _wrong_width(cells, len(names))

    return Table(kind, [name for name in names if name not in unnamed], rows)


def _fits(cells: list[Any], width: int) -> bool:
    return all(cell in ("", None) for cell in cells[width:])


class BadRow(BadInput):
    """A row that cannot be split into columns, with the cell that seems to be its source."""

    def __init__(self, message: str, source: str) -> None:
        super().__init__("bad_row", message)
        self.source = source


def _wrong_width(cells: list[Any], width: int) -> BadInput:
    remedy = (
        "Put quotes around cells that hold the separator."
        if len(cells) > width
        else "Add the missing cells (they may be empty), and check that the file is not cut short."
    )
    source = next(filter(is_source, cells), str(cells[0]))
    return BadRow(f"The row has {len(cells)} cells, but the table has {width}. {remedy}", source)
