"""Finds the header in rows of cells, from a text file or a sheet, and names the columns by it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.tabular import columns
from clipkiln.manifests.tabular.grid import (
    BadRow,
    Grid,
    Header,
    Rows,
    Table,
    is_source,
    most,
    names_a_file,
)

Sample = Sequence[tuple[int, list[Any]]]

_KNOWN = frozenset({name for names in columns.USUAL.values() for name in names} | {"youtubeid"})


def find_header(manifest: Manifest, sample: Sample) -> Header | None:
    """Finds the row that names the columns, or numbers them where the first row is data."""
    wanted = manifest.options.header
    sample = [(line, row) for line, row in sample if any(row[1:]) or not _is_comment(row)]
    chosen = [name for one in manifest.options.columns.values() for name in columns.named_in(one)]
    best = _likeliest(sample, _KNOWN | set(map(columns.key, [*chosen, *manifest.expected])))
    if best is None or (best.line and wanted) or (best.score[0] and wanted is None):
        return best
    if wanted:
        return Header(sample[0][0], list(map(str, sample[0][1])), best.score)
    if not best.line or any(names_a_file(manifest, cell) for cell in best.cells):
        return replace(_numbered(manifest, sample, best), names_a_file=True)
    numbers = {name for name in chosen if name.removesuffix(":").isdecimal()}
    looks_like_data = re.search("[0-9]", best.cells[0]) or any(map(str.isdecimal, best.cells))
    is_data = looks_like_data and "path" not in manifest.options.columns and not numbers
    if wanted is False or not numbers <= set(best.cells) or is_data:
        return _numbered(manifest, sample, best)
    return best


def _numbered(manifest: Manifest, sample: Sample, first: Header) -> Header:
    """Names the columns 1, 2, ... A last one such as `2:` takes all the cells from there on."""
    names = [str(number) for number in range(1, len(first.cells) + 1)]
    rest = [one for one in manifest.options.columns.values() if re.fullmatch("[1-9][0-9]?:", one)]
    after_path = [[str(cell) for cell in row[1:] if cell != ""] for _, row in sample]
    are_ids = most(re.fullmatch(r"[0-9]+(\.0+)?", cell) for row in after_path for cell in row)
    if not manifest.options.columns and are_ids and len({*map(len, after_path)} - {0}) > 1:
        rest = ["2:"]
    if rest:
        names = [*map(str, range(1, int(rest[0][:-1]))), rest[0]]
    return Header(0, names, (0, first.score[1]))


def _likeliest(sample: Sample, known: frozenset[str]) -> Header | None:
    """Picks the row above the data that has the most familiar names. Rows above it are titles."""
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


def column_names(manifest: Manifest, header: Header) -> list[str]:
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
    return names


def table(manifest: Manifest, kind: str, header: Header, grid: Callable[[], Grid]) -> Table:
    names = column_names(manifest, header)
    unnamed = [name for name, cell in zip(names, header.cells, strict=True) if not cell]
    needed = max(position for position, cell in enumerate(header.cells, 1) if cell)

    has_rest = not header.line and names[-1].endswith(":")

    def rows() -> Rows:
        lines = grid() if header.line or len(names) == 1 else _below_titles(manifest, grid())
        for line, cells in lines:
            if has_rest and isinstance(cells, list) and not _is_comment(cells):
                cells = [*cells[: len(names) - 1], cells[len(names) - 1 :]]
            if line <= header.line:
                if line < header.line:
                    manifest.note(f"the header is on line {header.line}; lines above are skipped.")
            elif isinstance(cells, BadInput):
                yield line, cells
            elif header.line and cells == header.cells:
                manifest.note("rows that repeat the header are skipped.")
            elif header.line and line == header.line + 1 and all(map(_is_unit, cells)):
                manifest.note("the row of units under the header is skipped.")
            elif len(cells) == len(names) or (len(cells) >= needed and _fits(cells, len(names))):
                row = dict(zip(names, cells, strict=False))
                for name in unnamed:
                    if row.get(name, "") in ("", None):
                        row.pop(name, None)
                yield line, row
            elif _is_comment(cells):
                manifest.note("comment lines are skipped.")
            else:
                yield line, _wrong_width(cells, len(names))

    return Table(kind, [name for name in names if name not in unnamed], rows)


def _below_titles(manifest: Manifest, grid: Grid) -> Grid:
    """Skips the lines of one cell that stand above the rows of a table without a header."""
    for line, cells in grid:
        if isinstance(cells, BadInput) or any(cells[1:]) or not _is_title(str(cells[0])):
            yield line, cells
            yield from grid
        else:
            manifest.note(f"line {line} is taken for a title, and is skipped.")


def _is_comment(cells: list[Any]) -> bool:
    return str(cells[0]).startswith(("#", "```")) and not any(map(is_source, cells))


def _is_unit(cell: Any) -> bool:
    return bool(re.fullmatch(r"[(\[]?(|-|s|secs?|seconds)[)\]]?", str(cell)))


def _is_title(cell: str) -> bool:
    return not is_source(cell) and (" " in cell or cell.startswith(("#", "```", "sep=")))


def _fits(cells: list[Any], width: int) -> bool:
    return all(cell in ("", None) for cell in cells[width:])


def _wrong_width(cells: list[Any], width: int) -> BadInput:
    remedy = (
        "Put quotes around cells that hold the separator."
        if len(cells) > width
        else "Add the missing cells (they may be empty), and check that the file is not cut short."
    )
    source = next(filter(is_source, cells), str(cells[0]))
    return BadRow(f"The row has {len(cells)} cells, but the table has {width}. {remedy}", source)
