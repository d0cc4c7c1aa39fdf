"""Runs the build flow for the command line and for `clipkiln.build`."""

import contextlib

from clipkiln.conf.request import Request
from clipkiln.engine.publish.exporting import with_exports
from clipkiln.engine.publish.summary import Summary
from clipkiln.flows.prefetch import Prefetcher
from clipkiln.flows.progress import ProgressBar
from clipkiln.flows.runs import new_run, settings_of
from clipkiln.flows.server.connection import Connect, needs_server, prefect_api


def launch(request: Request, connect: Connect | None = None) -> Summary:
    """Builds or refreshes a dataset. `connect` is from a `prefect_api` that is already entered.

    Prefect takes seconds to start, so this looks first whether there is anything to do.
    """
    with new_run(request) as run, contextlib.ExitStack() as stack:
        run.scan()
        run.compare()
        run.begin()
        if not run.changes.jobs:
            run.plan_shards()
            if not run.packing.loose:
                return with_exports(run.storage, run.settings.exports, run.publish())
        if needs_server() and run.settings.runner.name == "local":
            run.workers = Prefetcher(run)
        connect = connect or stack.enter_context(prefect_api())
        run.workers.progress = stack.enter_context(ProgressBar(run.changes.pending)).advance
        from clipkiln.flows.build import build_flow  # slow, so while the server starts

        with connect(), settings_of(run) as settings:
            return build_flow(settings)
