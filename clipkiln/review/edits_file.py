"""Saves the edits file, which other review servers and a spreadsheet may be saving too."""

import contextlib
import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from clipkiln import files
from clipkiln.annotations.edits import COLUMNS, Edit, read_edits
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import ScanOptions
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.review.sheets import RowChanges, Sheet


class EditsFile:
    """A file on this machine or on S3. It need not exist until the first edit."""

    def __init__(self, location: str) -> None:
        self.location = location if files.is_url(location) else os.path.realpath(location)
        self.name = files.redact(location)
        self._suffix = Path(files.name(location)).suffix.lower()
        self._is_s3 = location.startswith("s3://")
        self._data: bytes | None = None
        self._etag: str | None = None
        self.rows: list[Edit] = []
        self.sheet = Sheet(None, self._suffix)

    def reload(self) -> bool:
        """Reads the file again, and tells whether it has changed."""
        data, etag = self._read()
        if is_changed := data != self._data:
            self.rows, self.sheet = self._parse(data)
        self._data, self._etag = data, etag
        return is_changed

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes other servers wait. On S3, a conditional write does that job."""
        if self._suffix not in (".csv", ".tsv", ".xlsx") or (
            files.is_url(self.location) and not self._is_s3
        ):
            raise UsageError(
                f"Edits cannot be saved to {self.name}. Save its rows as a .csv or .xlsx file, on "
                "this machine or on S3, and build once with edits=FILE."
            )
        with contextlib.ExitStack() as stack:
            if not self._is_s3:  # the folder is locked, since the file itself gets replaced
                folder = os.open(os.path.dirname(self.location), os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    def save(self, changes: RowChanges) -> bool:
        """Replaces the file in one step. Returns False if someone saved it since `reload`."""
        data = self.sheet.changed(self._data or b"", changes)
        wanted = {row.line: row for row in self.rows} | {n: new for n, (_, new) in changes.items()}
        try:
            rows, sheet = self._parse(data)
        except ClipkilnError:
            rows, sheet = None, self.sheet
        expected = [replace(row, line=0) for _, row in sorted(wanted.items()) if row]
        if rows is None or [replace(row, line=0) for row in rows] != expected:
            raise UsageError(f"{self.name} would not read back as written. Reword the caption.")
        if not self._replace(data):
            return False
        self.rows, self.sheet, self._data = rows, sheet, data
        return True

    def _read(self) -> tuple[bytes, str | None]:
        if self._is_s3:
            from clipkiln.store.remote import conditional

            seen = conditional.get(self.location)
            return (seen.data, seen.etag) if seen else (b"", None)
        if not files.exists(self.location):
            return b"", None
        with files.open_binary(self.location) as file:
            return file.read(), None

    def _parse(self, data: bytes) -> tuple[list[Edit], Sheet]:
        """Reads a private copy, so that the rows are those of exactly these bytes."""
        if not data:
            return [], Sheet(None, self._suffix)
        with tempfile.NamedTemporaryFile(suffix=self._suffix) as copy:
            copy.write(data)
            copy.flush()
            try:
                rows = read_edits(copy.name).rows
                table = open_table(Manifest(copy.name, ScanOptions(), expected=COLUMNS))
            except ClipkilnError as error:
                raise UsageError(str(error).replace(copy.name, self.name)) from None
            return rows, Sheet(table, self._suffix)

    def _replace(self, data: bytes) -> bool:
        if self._is_s3:
            from clipkiln.store.remote import conditional

            return conditional.swap(self.location, self._etag, data) is not None
        path = Path(self.location)
        aside = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
        try:
            with aside.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if self._read()[0] != self._data:  # a spreadsheet takes no notice of the lock
                return False
            if path.exists():
                shutil.copymode(path, aside)
            aside.replace(path)
            return True
        finally:
            aside.unlink(missing_ok=True)
