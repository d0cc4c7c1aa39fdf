"""Runs the pipeline for the command line and for `clipkiln.build`."""

import contextlib
from collections import deque
from datetime import UTC, datetime

from clipkiln.conf.request import Request
from clipkiln.conf.stored import configure
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.flows import pipeline
from clipkiln.flows.server.connection import Connect, needs_server, prefect_api


def launch(request: Request, connect: Connect | None = None) -> Summary:
    """Builds or refreshes a dataset. `connect` is from a `prefect_api` that is already entered.

    A server of our own takes seconds to start. So where there is no other, the steps are taken
    without Prefect until the run is known to open a video or to ask a model, if it ever is.
    """
    with Run(configure(request)) as run, contextlib.ExitStack() as stack:
        steps, taken = deque(pipeline.steps(run)), []
        # A former duplicate that comes back makes a run heavy only once its shards are under way.
        while (
            steps and needs_server() and not (run.changes.heavy and pipeline.build_shards in steps)
        ):
            step, began = steps.popleft(), datetime.now(UTC)
            step(run)
            taken.append((step.__name__, began, datetime.now(UTC)))
        if not steps:
            return run.summary
        connect = connect or stack.enter_context(prefect_api())
        if taken and run.settings.runner.name == "local":
            run.workers.start(run.changes.jobs)
        from clipkiln.flows.build import finish_in_flow  # slow, so while the server starts

        with connect():
            return finish_in_flow(run, steps, taken)
