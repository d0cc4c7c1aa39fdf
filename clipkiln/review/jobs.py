"""Runs this dataset's refresh or export as a command of its own, and follows its progress."""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.exports.folder import STATE
from clipkiln.review.changes import Conflict
from clipkiln.review.dataset import ReviewedDataset
from clipkiln.review.limits import kept_by_filter
from clipkiln.review.requests import JobRequest
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint

_PROGRESS = re.compile(r"([\d,]+)/([\d,]+) records")
_MOST_LINES = 200


def start_job(dataset: ReviewedDataset, home: Path, request: JobRequest) -> "Job":
    """Starts a refresh, or an export to a folder in `home`. No request can name another setting."""
    root, settings = dataset.storage.root, _settings(dataset, request)
    build = ["build", f"output={root}", *settings]
    if (export := request.export) is None:
        title = "Saving the filter" if request.model_fields_set else "Applying the edits"
        return Job(title, [build], None)
    folder = Destination(dataset.storage, home, export.folder, export.format)
    exporting = ["export", root, str(folder.path), "--format", export.format]
    commands = [build, exporting] if settings else [exporting]
    return Job(f"Exporting to {folder.path}", commands, folder)


def _settings(dataset: ReviewedDataset, request: JobRequest) -> list[str]:
    settings = []
    if dataset.names_other_file and dataset.file.rows:
        settings.append(f"edits={dataset.file.location}")
    if "duplicates" in request.model_fields_set:
        settings.append(f"filter.duplicates={request.duplicates or 'null'}")
    if request.where is not None:
        if request.seen_where.strip() != dataset.catalog.stored_filter.strip():
            raise Conflict("The dataset's filter was changed meanwhile. Look again.")
        if not kept_by_filter(dataset.catalog, where := request.where.strip()).any():
            raise UsageError("This filter would keep no clip.")
        settings.append(f"filter.where='{where}'" if where else "filter.where=null")
    return settings


class Job:
    """Runs commands one after another, until one fails."""

    def __init__(self, title: str, commands: list[list[str]], export: "Destination | None") -> None:
        self.title, self.state, self._export = title, "running", export
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)
        self._progress: re.Match[str] | None = None
        self._process: subprocess.Popen[str] | None = None
        self._began, self._stopping, self._lock = time.monotonic(), False, threading.Lock()
        self._thread = threading.Thread(target=self._run, args=[commands])
        self._thread.start()

    def _run(self, commands: list[list[str]]) -> None:
        succeeded = False
        try:
            if (succeeded := all(map(self._succeeds, commands))) and self._export:
                self._export.mark()
        except OSError as error:
            self._lines.append(str(error))
        finally:
            self.state = "done" if succeeded else "stopped" if self._stopping else "failed"

    def _succeeds(self, words: list[str]) -> bool:
        with self._lock:
            if self._stopping:
                return False
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "clipkiln", *words],
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                env=os.environ | {"CLIPKILN_PROGRESS_SECONDS": "0.5"},
                text=True, errors="replace", start_new_session=True,
            )  # fmt: skip
        with process:
            for line in process.stdout or ():
                if progress := _PROGRESS.match(line):
                    self._progress = progress
                else:
                    self._lines.append(line.rstrip())
        return process.returncode == 0

    def stop(self) -> None:
        """Interrupts the command as Ctrl-C would, and waits for its end."""
        with self._lock:
            self._stopping = True
            if self._process:
                self._process.send_signal(signal.SIGINT)
        self._thread.join()

    def status(self) -> dict[str, Any]:
        share, step = None, f"{time.monotonic() - self._began:.0f} s"
        if self._export and (written := self._export.files_written()):
            step = f"{written:,} files written"
        elif progress := self._progress:
            done, total = (int(number.replace(",", "")) for number in progress.groups())
            share, step = done / total, progress.string.strip()
        log = "\n".join(self._lines.copy())
        return {"title": self.title, "state": self.state, "share": share, "step": step, "log": log}


class Destination:
    """A folder for an export: a new one, or one that the page has exported this dataset to."""

    def __init__(self, storage: Storage, home: Path, name: str, format: str) -> None:
        self.path = Path(os.path.realpath(home / name.strip()))
        self._mark, self._owner = (
            self.path / STATE / "review",
            fingerprint(ascii(storage.root), format),
        )
        dataset = os.path.realpath(storage.root)
        if home not in self.path.parents or self.path.is_relative_to(dataset):
            raise UsageError(f"Name a new folder inside {home}, apart from the dataset itself.")
        if any(part.startswith(".") for part in self.path.relative_to(home).parts):
            raise UsageError(f"{self.path} would be hidden. Name a folder without a leading dot.")
        is_ours = self._mark.is_file() and self._mark.read_text() == self._owner
        is_unused = not self.path.exists() or (
            self.path.is_dir() and set(os.listdir(self.path)) <= {STATE}
        )
        if not (is_ours or is_unused):
            raise UsageError(
                f"{self.path} exists, and is no {format} export that this page made of this "
                "dataset. Name a new folder."
            )

    def mark(self) -> None:
        self._mark.write_text(self._owner)

    def files_written(self) -> int:
        return sum(len(names) for _, _, names in os.walk(self.path / STATE / "new"))
