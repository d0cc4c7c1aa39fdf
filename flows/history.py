"""What a run leaves in Prefect besides its tasks: its name, progress, summary and rejections."""

import contextlib
import itertools
import os
import re
import socket
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import TaskRun
from prefect.context import FlowRunContext
from prefect.states import Completed, Running
from prefect.utilities.engine import emit_task_run_state_change_event

from clipkiln import files
from clipkiln.engine.publish.refusals import Refusal
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError
from clipkiln.flows import watchdog
from clipkiln.util.hashing import fingerprint

SCHEDULER_VARIABLE = "CLIPKILN_SCHEDULER_PID"

Timing = tuple[str, datetime, datetime]
"""A step's name, start and end."""

_MOST_REJECTIONS = 200
_PROGRESS_SECONDS = 5


@contextlib.contextmanager
def recorded(run: Run, taken: Sequence[Timing]) -> Iterator[None]:
    """Reports on `run` to the current flow run. `taken` are the steps from before that began."""
    report = _Report(run)
    with watchdog.watching(report.flow_run.id):
        report.begin(taken)
        run.show_progress = report.advance
        try:
            yield
        except ClipkilnError as error:
            report.finish(error)
            raise
        report.finish(run.summary)


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - the dataset matters more than its history
        get_run_logger().warning("Prefect did not take a report: %r", error)


class _Report:
    def __init__(self, run: Run) -> None:
        context: Any = FlowRunContext.get()
        self._run, self._client, self.flow_run = run, context.client, context.flow_run
        self._name = files.name(str(run.storage)).encode(errors="replace").decode()
        self._progress: UUID | None = None
        self._updated = time.monotonic()

    @_harmless()
    def begin(self, taken: Sequence[Timing]) -> None:
        for timing in taken:
            self._add_task(*timing)
        storage = self._run.storage
        tag = (
            f"dataset-{fingerprint(storage.is_local and socket.gethostname(), ascii(storage.root))}"
        )
        # This run holds the dataset's lock, so any other that seems to be running has died.
        others = {"tags": {"all_": [tag]}, "state": {"type": {"any_": ["RUNNING"]}}}
        for dead in self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(others)
        ):
            if dead.id != self.flow_run.id:
                watchdog.mark_crashed(self._client, dead.id)
        tags = [*self.flow_run.tags, tag]
        self._client.update_flow_run(self.flow_run.id, name=self._name, tags=tags)
        self._progress = cast(UUID, create_progress_artifact(0, self._key("progress"), "Records"))

    def _add_task(self, name: str, start: Any, end: Any) -> None:
        """Records a step that ran before there was a server, with the times that it really had."""
        task_run = TaskRun(
            name=name, flow_run_id=self.flow_run.id, task_key=name, dynamic_key="0", run_count=1,
            expected_start_time=start, start_time=start, end_time=end, total_run_time=end - start,
        )  # fmt: skip
        running: Any = Running(timestamp=start)
        event = emit_task_run_state_change_event(task_run, None, running)
        emit_task_run_state_change_event(task_run, running, Completed(timestamp=end), event)

    def _key(self, kind: str) -> str:
        return f"clipkiln-{re.sub(r'[^a-z0-9]+', '-', self._name.lower())[:60]}-{kind}"

    @_harmless()
    def advance(self, share: float) -> None:
        if self._progress and time.monotonic() - self._updated > _PROGRESS_SECONDS:
            self._updated = time.monotonic()
            update_progress_artifact(self._progress, 99 * share)

    @_harmless()
    def finish(self, result: Summary | ClipkilnError) -> None:
        if SCHEDULER_VARIABLE in os.environ:
            print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {result}", flush=True)
        if self._progress and isinstance(result, Summary):
            update_progress_artifact(self._progress, 100)
        create_markdown_artifact(_verbatim(str(result)), self._key("summary"), "Summary")
        if isinstance(result, Summary | Refusal):
            rejections = itertools.islice(self._run.ledger.rejections(), _MOST_REJECTIONS)
            listed = "\n".join(f"{each.status}, {each.reason}: {each}" for each in rejections)
            title = f"Rejections (at most {_MOST_REJECTIONS})"
            create_markdown_artifact(_verbatim(listed or "None"), self._key("rejections"), title)


def _verbatim(text: str) -> str:
    """Indents the text into a code block, so that file names and captions stay text."""
    return "\n".join(f"    {line}" for line in text.splitlines())
