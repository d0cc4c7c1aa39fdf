"""Parquet files, pickled lists and Excel workbooks. Their libraries load only when needed."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import Any

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import IMAGE_SUFFIXES, suffix
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.tabular import cells, grid, headers
from clipkiln.manifests.tabular.jsons import as_row
from clipkiln.manifests.text import open_bytes

_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"')


def _damaged(manifest: Manifest, kind: str, error: Exception) -> ClipkilnError:
    return ClipkilnError(
        f"{manifest.name} is damaged, cut short or not {kind} ({error}). Save or fetch it again."
    )


@contextmanager
def parquet_file(manifest: Manifest) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with files.open_binary(manifest.path) as stream:
        try:
            yield pyarrow.parquet.ParquetFile(stream)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            raise _damaged(manifest, "Parquet", error) from None


def is_archive(path: str) -> bool:
    """Whether a Parquet file holds videos or images, or is too damaged to tell."""
    top = files.inside(path, or_top=True) if suffix(path) == ".parquet" else None
    return bool(top and not top.name and (top.archive.cells() or top.archive.faults()))


def open_parquet(manifest: Manifest) -> grid.Table:
    """Opens a Parquet file. A cell that holds a video is read as that video's path."""
    from clipkiln.files.archives import parquet

    with parquet_file(manifest) as file:
        schema = file.schema_arrow
    # pandas' row numbers would tie a record to its position.
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    top = files.inside(manifest.path, or_top=True) if parquet.binary_columns(schema) else None
    members = top.archive.cells() if top and not top.name else {}
    class_names = parquet.class_names(schema)
    for class_id, name in class_names.get("label", {}).items():
        manifest.declare(name, class_id)

    def rows() -> grid.Rows:
        with parquet_file(manifest) as file:
            wanted = [f"{name}.path" if name in members else name for name in names]
            batches = file.iter_batches(4096, columns=wanted, use_threads=False)
            for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                for name, found in members.items():
                    linked = (row.get(name) or {}).get("path")
                    row[name] = (
                        files.join(manifest.path, found[number]) if number in found else linked
                    )
                row |= {name: ids.get(row[name], row[name]) for name, ids in class_names.items()}
                yield number + 1, as_row(row)

    media = sorted(members, key=lambda name: suffix(min(members[name].values())) in IMAGE_SUFFIXES)
    return grid.Table("parquet", names, rows, media=media, ragged=bool(class_names))


def open_pickle(manifest: Manifest) -> grid.Table | None:
    """Opens a pickled list of rows. Returns None for other pickles, such as Paddle's frames."""
    from clipkiln.util import unpickle

    with open_bytes(manifest.path) as stream:
        try:
            found = unpickle.loads(stream.read())
        except BadInput as error:
            raise ClipkilnError(f"{manifest.name}: {error}") from None
    if not isinstance(found, list) or not grid.most(isinstance(row, dict) for row in found):
        return None
    return grid.ragged("pkl", lambda: enumerate(map(as_row, found), 1))


@contextmanager
def _workbook(manifest: Manifest, results: bool = False) -> Iterator[Any]:
    import openpyxl

    with files.open_binary(manifest.path) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(stream, read_only=True, data_only=results)
            with closing(book):
                yield book
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
            raise _damaged(manifest, "an xlsx workbook", error) from None


def _sheet_rows(book: Any, title: str) -> Iterator[tuple[int, Any]]:
    sheet = book[title]
    sheet.reset_dimensions()  # Some writers state a size that is too small.
    return enumerate(sheet.iter_rows(), 1)


def _merged_down(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """Maps the first row of each merged cell to its column and its last row."""
    from openpyxl.utils import column_index_from_string

    found: dict[int, list[tuple[int, int]]] = {}
    # The streaming reader does not report merges, so they are picked from the sheet's XML.
    with sheet.parent._archive.open(sheet._worksheet_path) as stream:
        rest = b""
        while chunk := stream.read(1 << 20):
            text, _, rest = (rest + chunk).rpartition(b">")
            rest = rest[-200:]
            for letters, first, last in _MERGE.findall(text):
                column = column_index_from_string(letters.decode()) - 1
                found.setdefault(int(first), []).append((column, int(last)))
    return found


def _grid(manifest: Manifest, title: str, width: int = 0) -> grid.Grid:
    with ExitStack() as stack:
        results = None
        book = stack.enter_context(_workbook(manifest))
        merged, carried = _merged_down(book[title]), {}
        for line, row in _sheet_rows(book, title):
            formulas = [n for n, cell in enumerate(row) if cell.data_type == "f"]
            if formulas:
                results = results or _sheet_rows(
                    stack.enter_context(_workbook(manifest, results=True)), title
                )
                row = next(each for number, each in results if number == line)
            try:
                if any(row[n].value is None and row[n].data_type == "n" for n in formulas):
                    raise BadInput(
                        "bad_row", "A formula has no saved result. Open the workbook and save it."
                    )
                values = [_value(cell) for cell in row]
            except BadInput as error:
                yield line, error
                continue
            is_blank = all(value == "" for value in values)
            values += [""] * (width - len(values))
            for column, last in merged.get(line, ()):
                carried[column] = last, values[column] if column < len(values) else ""
            for column, (last, value) in carried.items():
                if line <= last and column < len(values):
                    values[column] = value
            if not is_blank:
                yield line, values


def _value(cell: Any) -> Any:
    """Reads a cell as the sheet shows it, where that differs in meaning from what is stored."""
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").replace("_x000D_", "").replace("\r\n", "\n").strip()
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.time | datetime.timedelta) and "s" not in cell.number_format:
        # Excel takes a typed 1:30 for hours and minutes. This text is refused as a time.
        return f"{value} (typed without seconds)"
    return cells.plain(value)


def open_xlsx(manifest: Manifest) -> grid.Table | None:
    with _workbook(manifest) as book:
        titles = [sheet.title for sheet in book.worksheets]
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    chosen = manifest.options.sheet
    if chosen is not None and chosen not in titles:
        raise UsageError(f"{manifest.name} has no sheet {chosen}. {did_you_mean(chosen, titles)}")
    by_title = {}
    for title in shown if chosen is None else [chosen]:
        head = islice(_grid(manifest, title), grid.SAMPLE_ROWS)
        sample = [(line, row) for line, row in head if isinstance(row, list)]
        if header := headers.find_header(manifest, sample):
            by_title[title] = header
    likely = [title for title, header in by_title.items() if header.score[0]]
    likely = likely or list(by_title)
    if len(likely) > 1:
        choices = " or ".join(pasteable({"sheet": title}) for title in likely)
        raise UsageError(f"{manifest.name} has several sheets with a table. Set {choices}.")
    if not likely:
        return None
    title, header = likely[0], by_title[likely[0]]
    if len(titles) > 1 and chosen is None:
        manifest.note(f"only the sheet {title} is read.")
    return headers.table(
        manifest, "xlsx", header, lambda: _grid(manifest, title, len(header.cells))
    )
