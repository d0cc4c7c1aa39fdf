"""Writes the edits file, which a person may be editing in a spreadsheet too."""

import csv
import io
import os
import re
import shutil
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from clipkiln.annotations.edits import COLUMNS, Edit, Edits, Span, column_names, read_edits
from clipkiln.errors import UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import ScanOptions
from clipkiln.manifests.tabular.opening import open_table

# A spreadsheet would run such a cell as a formula. `read_edits` takes the apostrophe off again.
_FORMULA = re.compile(r"^(?='*[-=+@])")


class EditsFile:
    """The file need not exist until the first edit."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".csv", ".tsv") or not path.parent.is_dir():
            raise UsageError(
                f"Edits cannot be saved to {path}. Name a .csv file in an existing folder with "
                "--edits."
            )
        self.path, self.edits = path, Edits()
        self._read: bytes | None = None

    def reload(self) -> bool:
        """Reads the file again if someone else has changed it, and tells whether they have."""
        data = self.path.read_bytes() if self.path.exists() else b""
        if data == self._read:
            return False
        self.edits, self._read = read_edits(str(self.path)) if data else Edits(), data
        return True

    def save(self, clip: Span | None, caption: str | None, wanted: Edit) -> None:
        """Makes the file say `wanted` about a clip, in a last row that replaces any of its span.

        `caption` is the manifest's. All other rows stay, with any columns of a person's own.
        """
        own = wanted.span, wanted.old_caption
        rows_of_source = self.edits.of(wanted.source)
        replaced = [row for row in rows_of_source if (row.span, row.old_caption) == own]
        lines = {row.line for row in replaced}
        others = Edits(row for row in self.edits.of(wanted.source) if row.line not in lines)
        otherwise = others.of_record(wanted.source, caption).of_clips([clip], False)[0]
        new = replace(
            wanted,
            crop=next((row.crop for row in reversed(replaced) if row.crop), None),
            drop=None if bool(wanted.drop) == bool(otherwise.drop) else bool(wanted.drop),
            caption=None if wanted.caption == otherwise.caption else wanted.caption,
        )

        columns, rows, delimiter = self._table()
        names = {role: name or role for role, name in column_names(columns).items()}
        notes = {
            name: cell
            for line in sorted(lines)
            for name, cell in rows.pop(line).items()
            if cell and name not in names.values()
        }
        written = list(rows.values())
        expected = [row for row in self.edits.rows if row.line not in lines]
        if new.drop is not None or new.caption or new.crop or notes:
            cells = _cells(new, decimal="," if delimiter == ";" else ".")
            written.append(notes | {names[role]: cell for role, cell in cells.items() if cell})
            expected.append(new)
        text, filled = io.StringIO(), set[str]().union(*written)
        header = list(dict.fromkeys([*columns, *list(names.values())[:5]]))
        header += [name for name in names.values() if name not in header and name in filled]
        writer = csv.DictWriter(text, header, delimiter=delimiter)
        writer.writeheader()
        writer.writerows(written)
        self._replace(text.getvalue(), expected)

    def _table(self) -> tuple[list[str], dict[int, Any], str]:
        """Returns the file's columns, its rows by their lines, and its delimiter."""
        manifest = Manifest(str(self.path), ScanOptions(), expected=COLUMNS)
        table = open_table(manifest) if self._read else None
        if table is None:
            return [], {}, "\t" if self.path.suffix.lower() == ".tsv" else ","
        delimiter = "\t" if table.kind == "tsv" else ";" if table.decimal_comma else ","
        return table.columns, dict(table.rows()), delimiter

    def _replace(self, text: str, expected: list[Edit]) -> None:
        """Replaces the file in one step, once the new one is seen to read as it should."""
        # Excel takes a file without a byte-order mark for one in a local encoding.
        data = text.encode("ascii" if text.isascii() else "utf-8-sig", "replace")
        aside = self.path.with_name(f".{uuid.uuid4().hex}{self.path.suffix}")
        try:
            with aside.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            found = read_edits(str(aside))
            if [replace(row, line=0) for row in found.rows] != [
                replace(r, line=0) for r in expected
            ]:
                raise UsageError(f"{self.path} would not read back as written. Reword the caption.")
            if self.path.exists():
                shutil.copymode(self.path, aside)
            aside.replace(self.path)
        finally:
            aside.unlink(missing_ok=True)
        self.edits, self._read = found, data


def _cells(edit: Edit, decimal: str) -> dict[str, str]:
    start, end = ("" if t is None else str(t).replace(".", decimal) for t in (edit.start, edit.end))
    texts = edit.source, edit.caption, edit.old_caption
    source, caption, old = (_FORMULA.sub("'", text or "") for text in texts)
    crop = " ".join(map(str, edit.crop or ()))
    drop = {True: "yes", False: "no", None: ""}[edit.drop]
    return dict(zip(COLUMNS, (source, start, end, drop, caption, crop, old), strict=True))
