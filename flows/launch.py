"""Starts a build. Prefect is slow to start, so the work begins before it is even imported."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from importlib.util import find_spec

from clipkiln.conf.request import Request, from_values
from clipkiln.conf.stored import configure
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.errors import UsageError
from clipkiln.flows.progress import ProgressBar
from clipkiln.flows.server.connection import Connect, prefect_api
from clipkiln.util.processes import die_with
from clipkiln.util.wording import install_extra

SCHEDULER_VARIABLE = "CLIPKILN_SCHEDULER_PID"
_prepared: ContextVar[Run | None] = ContextVar("prepared", default=None)


def launch(request: Request, connect: Connect | None = None) -> Summary:
    """`connect` is from a `prefect_api` that the caller has entered."""
    with open_run(request) as run:
        run.begin()
        if not run.has_work:
            return run.publish()
        with contextlib.ExitStack() as stack:
            connect = connect or stack.enter_context(prefect_api())
            if run.settings.runner.name == "local":
                run.head_start(stack.enter_context(ProgressBar(run.changes.pending)).advance)
            from clipkiln.flows.build import build_flow  # slow, so while the server starts

            with connect():
                token = _prepared.set(run)
                try:
                    return build_flow(run.memory.request | {"output": str(run.storage)})
                finally:
                    _prepared.reset(token)


@contextlib.contextmanager
def prepared_run(settings: Request) -> Iterator[Run]:
    """The run that `launch` began; or, for a deployment's flow run, a new one."""
    if (run := _prepared.get()) is not None:
        yield run
    else:
        if scheduler := os.environ.get(SCHEDULER_VARIABLE):
            die_with(int(scheduler))
        with open_run(from_values(settings, literal=False)) as run:
            yield run


def open_run(request: Request) -> Run:
    config = configure(request)
    if config.settings.runner.name == "ray" and not all(map(find_spec, ("ray", "prefect_ray"))):
        raise UsageError(f"runner=ray needs Ray and prefect-ray. {install_extra('ray')}")
    return Run(config)
