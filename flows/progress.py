"""Shows progress on standard error: a bar in a terminal, and a line now and then in a log."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self

_LOG_SECONDS = float(os.environ.get("CLIPKILN_PROGRESS_SECONDS", 30))


class ProgressBar:
    def __init__(self, total: int, listener: Callable[[float], None]) -> None:
        """`listener` is told the share of the records that is done."""
        self._listener = listener
        self._total, self._done, self._failed = total, 0, 0
        self._began = self._logged = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None
        self._work: dict[str, tuple[int, int]] = {}
        """How many clips are due so far, and how many are done, for each kind of work."""

    def __enter__(self) -> Self:
        if self._total and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

            columns = (
                SpinnerColumn(),
                BarColumn(24),
                TextColumn("{task.description}", markup=False),
            )
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, refresh_per_second=4,
                redirect_stdout=False,
            )  # fmt: skip
            self._task = self._bar.add_task(self._status(), total=self._total + 1)
            self._bar.start()
        elif self._total:
            self._log()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, records: int, failed: int) -> None:
        with self._lock:
            self._done += records
            self._total = max(self._total, self._done)  # former duplicates come on top
            self._failed += failed
            self._show(now=self._done == self._total)
        self._listener(self._done / self._total)

    def tally(self, work: str, due: int, done: int) -> None:
        """Counts work on single clips, such as captions, of which one record may need hours."""
        with self._lock:
            was_due, was_done = self._work.get(work, (0, 0))
            if was_due + due:
                self._work[work] = was_due + due, was_done + done
                self._show(now=not was_due)

    def _show(self, now: bool) -> None:
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, description=self._status())
        elif now or time.monotonic() - self._logged > _LOG_SECONDS:
            self._log()

    def _log(self) -> None:
        self._logged = time.monotonic()
        with contextlib.suppress(OSError):  # a log that is closed or full stops no build
            print(self._status(), file=sys.stderr, flush=True)

    def _status(self) -> str:
        parts = [f"{self._done:,}/{self._total:,} records"]
        parts += [f"{work} {done:,}/{due:,}" for work, (due, done) in self._work.items()]
        if self._done:
            rate = self._done / (time.monotonic() - self._began)
            left = timedelta(seconds=round((self._total - self._done) / rate))
            parts += [f"{rate:.1f}/s", f"{left} left", f"{self._failed:,} failed"]
        if self._done == self._total and all(due == done for due, done in self._work.values()):
            parts.append("writing shards")
        return ", ".join(parts)
