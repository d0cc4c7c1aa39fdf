"""What a run leaves in the Prefect UI: its progress, its summary and its rejections."""

import contextlib
import itertools
import re
import time
from collections.abc import Iterator
from typing import Any, cast
from uuid import UUID

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from clipkiln import files
from clipkiln.engine.run import Run
from clipkiln.engine.summary import Summary
from clipkiln.errors import ClipkilnError

_MOST_REJECTIONS = 200
_PROGRESS_SECONDS = 5


class Report:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._name = re.sub(r"[^a-z0-9]+", "-", files.name(str(run.storage)).lower())[:60]
        self._done, self._updated = 0, time.monotonic()
        self._progress = cast(UUID, create_progress_artifact(0, self._key("progress"), "Records"))

    def _key(self, kind: str) -> str:
        return f"clipkiln-{self._name}-{kind}"

    def advance(self, records: int) -> None:
        self._done += records
        if time.monotonic() - self._updated > _PROGRESS_SECONDS:
            self._updated = time.monotonic()
            update_progress_artifact(self._progress, 99 * self._done / self._run.changes.pending)

    def finish(self, result: Summary | ClipkilnError) -> None:
        if isinstance(result, Summary):
            update_progress_artifact(self._progress, 100)
        # Indented lines are a code block, so that file names and captions stay text.
        text = "\n".join(f"    {line}" for line in str(result).splitlines())
        create_markdown_artifact(text, self._key("summary"), "Summary")
        rejections = itertools.islice(self._run.workspace.rejections(), _MOST_REJECTIONS)
        rows: list[dict[str, Any]] = [
            {"status": one.status, "reason": one.reason, "message": _literal(str(one))}
            for one in rejections
        ]
        title = f"Rejections (at most {_MOST_REJECTIONS})"
        create_table_artifact(rows, self._key("rejections"), title)


def _literal(text: str) -> str:
    """The UI renders table cells as Markdown."""
    return re.sub(r"[\\`*_\[\]<>&!|#~]", lambda match: f"&#{ord(match[0])};", text)


@contextlib.contextmanager
def reporting(run: Run) -> Iterator[Report]:
    report = Report(run)
    try:
        yield report
    except ClipkilnError as error:
        report.finish(error)
        raise
