"""Serves the build flow as a Prefect deployment with a schedule."""

import asyncio
import contextlib
import json
import os
import re
import sys
import tempfile
import zoneinfo
from datetime import timedelta
from typing import Any

from clipkiln import files
from clipkiln.conf.request import Request
from clipkiln.conf.stored import configure
from clipkiln.engine.run import Run
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.flows.server.connection import prefect_api
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint

_DEFAULT_PORT = 4200
_POLL_SECONDS = 2


def serve(
    request: Request,
    cron: str | None,
    every: timedelta | None,
    timezone: str,
    name: str | None,
    port: int | None,
) -> None:
    """Runs until it is interrupted. The settings are checked first, not at the first tick."""
    if timezone not in zoneinfo.available_timezones():
        raise UsageError(f"Unknown time zone {timezone!r}. Give a name such as Europe/Paris.")
    if files.redact(text := json.dumps(request)) != text:
        raise UsageError(
            "A URL in the settings holds credentials, which Prefect would store with the "
            "deployment. Give them through the environment instead."
        )
    run = Run(configure(request))
    output = str(run.storage)
    name = name or re.sub(r"[^\w.-]+", "-", f"{files.name(output)}-{fingerprint(output)[:6]}")
    with (
        prefect_api(True, (port,) if port else (_DEFAULT_PORT, 0)) as connect,
        connect() as server,
        tempfile.NamedTemporaryFile("w", prefix="clipkiln-", suffix=".json") as file,
    ):
        from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
        from prefect.runner import Runner as DeploymentRunner
        from prefect.settings import PREFECT_UI_URL
        from prefect.types.entrypoint import EntrypointType

        from clipkiln.flows.build import LONGEST_PARAMETERS, build_flow
        from clipkiln.flows.history import SCHEDULER_VARIABLE

        print(text, file=file, flush=True)
        deployment: Any = build_flow.to_deployment(
            name,
            schedule=_schedule(cron, every, timezone),
            parameters={"settings": file.name if len(text) > LONGEST_PARAMETERS else request},
            concurrency_limit=ConcurrencyLimitConfig(
                limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
            ),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        # Flow runs are new processes, and must find the user's own classes as this one did.
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        os.environ[SCHEDULER_VARIABLE] = str(os.getpid())
        runner = DeploymentRunner(name=name, query_seconds=_POLL_SECONDS, prefetch_seconds=0)
        _forget_dead_runs(runner.add_deployment(deployment), run.storage)
        when = f"on {cron!r} ({timezone})" if cron else f"every {every}"
        print(f"Refreshing {output} {when}, as the deployment {name}. Ctrl-C stops it.")
        print(f"Prefect UI: {server.address if server else PREFECT_UI_URL.value()}", flush=True)
        asyncio.run(runner.start())


def _forget_dead_runs(deployment_id: Any, storage: Storage) -> None:
    """Frees the slot that a killed scheduler's run holds, which would cancel every later tick.

    That is safe even if a run lives, since the dataset's own lock keeps a second writer out.
    """
    from prefect import get_client
    from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
    from prefect.client.schemas.filters import FlowRunFilter

    from clipkiln.flows.watchdog import mark_crashed

    begun = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
    ours = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment_id]}, "state": begun}
    )
    with get_client(sync_client=True) as client:
        if unfinished := client.read_flow_runs(flow_run_filter=ours):
            with contextlib.suppress(ClipkilnError, OSError), storage.writer():  # so none lives
                for flow_run in unfinished:
                    mark_crashed(client, flow_run.id)
        if slots := client.read_deployment(deployment_id).global_concurrency_limit:
            update = GlobalConcurrencyLimitUpdate(active_slots=0)
            client.update_global_concurrency_limit(slots.name, update)


def _schedule(cron: str | None, every: timedelta | None, timezone: str) -> Any:
    from prefect.schedules import Cron, Interval

    if every is not None:
        return Interval(every)
    try:
        return Cron(cron or "", timezone=timezone)
    except ValueError as error:
        raise UsageError(f'{error} Give five fields, such as "0 3 * * *" for 3:00 daily.') from None
