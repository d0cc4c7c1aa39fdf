"""Changes rows of an edits file, as CSV or as a workbook, and leaves a person's other cells."""

import csv
import io
import re
import zipfile
from collections.abc import Mapping
from typing import Any
from xml.dom import minidom

from clipkiln.annotations.edits import COLUMNS, Edit, column_names
from clipkiln.errors import UsageError
from clipkiln.manifests.tabular.grid import Table

RowChanges = Mapping[int, tuple[Edit | None, Edit | None]]
"""Each row before and after, by its line. A new row has a line beyond the file's last."""

# A spreadsheet would run such a cell as a formula. `read_edits` takes the apostrophe off again.
_FORMULA = re.compile(r"^(?='*[-=+@])")


class Sheet:
    """An edits file's table, of which `changed` works out the cells to write."""

    def __init__(self, table: Table | None, suffix: str) -> None:
        self._table = table
        self.columns: list[str] = list(table.columns) if table else []
        self.rows: dict[int, Any] = dict(table.rows()) if table else {}
        self._names = {role: name or role for role, name in column_names(self.columns).items()}
        self._delimiter = "\t" if suffix == ".tsv" else ","
        if table and table.kind != "xlsx":
            self._delimiter = "\t" if table.kind == "tsv" else ";" if table.decimal_comma else ","

    def has_notes(self, line: int) -> bool:
        """Whether a row has cells in columns of a person's own."""
        ours = self._names.values()
        return any(v not in ("", None) for k, v in self.rows.get(line, {}).items() if k not in ours)

    def changed(self, data: bytes, changes: RowChanges) -> bytes:
        """Returns the file that `data` becomes."""
        cells = {line: self._changed_cells(*rows) for line, rows in changes.items()}
        written = {name for row in cells.values() for name, cell in row.items() if cell != ""}
        names = list(self._names.values())
        if self._table and self._table.kind == "xlsx":
            added = [name for name in names if name in written and name not in self.columns]
            return _changed_workbook(data, self.columns, added, cells, bool(self.rows))
        header = list(
            dict.fromkeys([*self.columns, *names[:5], *filter(written.__contains__, names)])
        )
        rows = self.rows | {line: self.rows.get(line, {}) | row for line, row in cells.items()}
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter)
        writer.writerow(header)
        for line, row in sorted(rows.items()):
            if line not in changes or changes[line][1]:
                writer.writerow(self._text(row.get(name, "")) for name in header)
        # Excel takes a file without a byte-order mark for one in a local encoding.
        return text.getvalue().encode(
            "ascii" if text.getvalue().isascii() else "utf-8-sig", "replace"
        )

    def _text(self, cell: Any) -> Any:
        has_comma = isinstance(cell, float) and self._delimiter == ";"
        return str(cell).replace(".", ",") if has_comma else cell

    def _changed_cells(self, before: Edit | None, after: Edit | None) -> dict[str, Any]:
        old, new = _cells(before), _cells(after)
        return {self._names[role]: new[role] for role in COLUMNS if new[role] != old[role]}


def _cells(edit: Edit | None) -> dict[str, Any]:
    if edit is None:
        return dict.fromkeys(COLUMNS, "")
    start, end = ("" if time is None else float(time) for time in (edit.start, edit.end))
    texts = edit.source, edit.caption, edit.old_caption
    source, caption, old = (_FORMULA.sub("'", text or "") for text in texts)
    crop = " ".join(f"{edge:g}" for edge in edit.crop or ())
    drop = {True: "yes", False: "no", None: ""}[edit.drop]
    return dict(zip(COLUMNS, (source, start, end, drop, caption, crop, old), strict=True))


def _changed_workbook(
    data: bytes,
    columns: list[str],
    added: list[str],
    cells: dict[int, dict[str, Any]],
    has_rows: bool,
) -> bytes:
    """Edits the sheet's XML, since saving through openpyxl loses charts and formulas' results."""
    member, header_line, header, width = _find_table(data, columns)
    places = {name: header.index(name) for name in columns if name in header}
    places |= {name: width + number for number, name in enumerate(added)}
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        document = minidom.parseString(old.read(member))
        for stated_size in document.getElementsByTagNameNS("*", "dimension"):
            stated_size.parentNode.removeChild(stated_size)  # type: ignore[union-attr]
        (body,) = document.getElementsByTagNameNS("*", "sheetData")
        rows = {int(row.getAttribute("r")): row for row in body.getElementsByTagNameNS("*", "row")}
        last_line = max(rows)
        # In a table without rows, the new ones are numbered from 1.
        cells = {line + (0 if has_rows else header_line): row for line, row in cells.items()}
        for line, row in sorted((cells | {header_line: {name: name for name in added}}).items()):
            if line not in rows:
                later = (rows[n] for n in range(line, last_line + 1) if n in rows)
                rows[line] = _insert(body, "row", next(later, None), r=str(line))
            for name in row.keys() & places.keys():
                _set_cell(rows[line], places[name], row[name])
        for entry in old.infolist():
            is_sheet = entry.filename == member
            new.writestr(entry, document.toxml("utf-8") if is_sheet else old.read(entry))
    return result.getvalue()


def _find_table(data: bytes, columns: list[str]) -> tuple[str, int, list[str], int]:
    """Returns the sheet's name in the zip, the header's line and cells, and the sheet's width."""
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets:
        sheet.reset_dimensions()
        rows = [["" if c is None else str(c).strip() for c in row] for row in sheet.values]
        for line, row in enumerate(rows if sheet.sheet_state == "visible" else (), 1):
            if set(filter(None, column_names(columns).values())) <= set(row):
                width = max(n for cells in rows for n, cell in enumerate(cells, 1) if cell)
                return sheet._worksheet_path, line, row, width
    raise UsageError(f"The workbook has no header. Begin it with the cells {', '.join(COLUMNS)}.")


def _set_cell(row: Any, column: int, value: str | float) -> None:
    from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

    if row.hasAttribute("spans"):
        row.removeAttribute("spans")
    cells = row.getElementsByTagNameNS("*", "c")
    by_column = {coordinate_to_tuple(cell.getAttribute("r"))[1] - 1: cell for cell in cells}
    place = f"{get_column_letter(column + 1)}{row.getAttribute('r')}"
    if old := by_column.get(column):
        if old.getElementsByTagNameNS("*", "f"):
            raise UsageError(f"The workbook has a formula in {place}. Change that cell yourself.")
        row.removeChild(old)
    following = next((cell for number, cell in by_column.items() if number > column), None)
    cell = _insert(row, "c", following, r=place)
    if isinstance(value, float):
        _insert(cell, "v").appendChild(row.ownerDocument.createTextNode(str(value)))
        return
    if old and old.hasAttribute("s"):
        cell.setAttribute("s", old.getAttribute("s"))
    if value:
        cell.setAttribute("t", "inlineStr")
        _insert(_insert(cell, "is"), "t").appendChild(row.ownerDocument.createTextNode(value))


def _insert(parent: Any, tag: str, before: Any = None, **attributes: str) -> Any:
    name = f"{parent.prefix}:{tag}" if parent.prefix else tag
    element = parent.ownerDocument.createElementNS(parent.namespaceURI, name)
    for key, value in attributes.items():
        element.setAttribute(key, value)
    return parent.insertBefore(element, before)
