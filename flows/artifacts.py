"""What a run leaves in the Prefect UI: its progress, its summary and its rejections."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from typing import cast
from uuid import UUID

from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from clipkiln import files
from clipkiln.engine.publish.refusals import Refusal
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError
from clipkiln.flows.runs import SCHEDULER_VARIABLE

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
            update_progress_artifact(
                self._progress, 99 * min(1, self._done / self._run.changes.pending)
            )

    def finish(self, result: Summary | ClipkilnError) -> None:
        if isinstance(result, Summary):
            update_progress_artifact(self._progress, 100)
        if SCHEDULER_VARIABLE in os.environ:
            print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {result}", flush=True)
        create_markdown_artifact(_verbatim(str(result)), self._key("summary"), "Summary")
        if not isinstance(result, Summary | Refusal):
            return
        rejections = itertools.islice(self._run.ledger.rejections(), _MOST_REJECTIONS)
        listed = "\n".join(f"{one.status}, {one.reason}: {one}" for one in rejections)
        title = f"Rejections (at most {_MOST_REJECTIONS})"
        create_markdown_artifact(_verbatim(listed or "None"), self._key("rejections"), title)


def _verbatim(text: str) -> str:
    """Indents the text into a code block, so that file names and captions stay text."""
    return "\n".join(f"    {line}" for line in text.splitlines())


@contextlib.contextmanager
def reporting(run: Run) -> Iterator[Report]:
    report = Report(run)
    try:
        yield report
    except ClipkilnError as error:
        report.finish(error)
        raise
