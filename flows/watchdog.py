"""Marks a flow run as crashed if its process is killed, which that process cannot do itself."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.settings import get_current_settings
from prefect.states import Crashed

from clipkiln.flows.server.connection import Server

_LAST_STATES_SECONDS = 2


@contextlib.contextmanager
def watching(flow_run_id: UUID) -> Iterator[None]:
    """Starts a shell that waits on a pipe, and runs this module if the pipe closes unannounced."""
    command = [sys.executable, "-P", "-m", __name__, str(flow_run_id)]
    current, settings = get_current_settings(), dict[str, str]()
    for section in (current.api, current.client):  # all of Prefect's settings are slow to list
        settings |= section.to_environment_variables(exclude_unset=True)
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read done || exec "$@"', "clipkiln-watchdog", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=Server.lifelines,
        env=os.environ | settings,
        process_group=0,
    ) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")


def mark_crashed(client: Any, flow_run_id: UUID) -> None:
    """Ends a dead flow run in Prefect's history, with the tasks that it had not finished."""
    crashed: Any = Crashed(message="Its process was killed.")
    client.set_flow_run_state(flow_run_id, crashed, force=True)
    unfinished = TaskRunFilter.model_validate({"state": {"type": {"any_": ["PENDING", "RUNNING"]}}})
    own = FlowRunFilter.model_validate({"id": {"any_": [flow_run_id]}})
    for task_run in client.read_task_runs(flow_run_filter=own, task_run_filter=unfinished):
        client.set_task_run_state(task_run.id, crashed, force=True)


if __name__ == "__main__":
    time.sleep(_LAST_STATES_SECONDS)  # the server may not have saved the tasks' last states yet
    with get_client(sync_client=True) as prefect_client:
        mark_crashed(prefect_client, UUID(sys.argv[1]))
