"""Opens the Run for a flow's settings."""

import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec

from clipkiln.conf.request import Request, from_values
from clipkiln.conf.stored import configure
from clipkiln.engine.compare.previous import redacted
from clipkiln.engine.run import Run
from clipkiln.errors import UsageError
from clipkiln.util.hashing import fingerprint
from clipkiln.util.processes import die_with
from clipkiln.util.wording import install_extra

SCHEDULER_VARIABLE = "CLIPKILN_SCHEDULER_PID"
_begun: dict[str, Run] = {}
"""Runs that were opened ahead of their flow, by the fingerprint of the flow's settings."""


def new_run(request: Request) -> Run:
    config = configure(request)
    if config.settings.runner.name == "ray" and not all(map(find_spec, ("ray", "prefect_ray"))):
        raise UsageError(f"runner=ray needs Ray and prefect-ray. {install_extra('ray')}")
    return Run(config)


@contextlib.contextmanager
def run_for(settings: Request) -> Iterator[Run]:
    """Opens a run with these settings, as the dataset's writer, unless one is open already."""
    if begun := _begun.pop(fingerprint(settings), None):
        yield begun
        return
    if scheduler := os.environ.get(SCHEDULER_VARIABLE):
        die_with(int(scheduler))
    with new_run(from_values(settings, literal=False)) as run:
        yield run


@contextlib.contextmanager
def settings_of(run: Run) -> Iterator[Request]:
    """Yields an open run's settings, without secrets. A flow that gets them goes on with it."""
    settings = redacted(run.config.request) | {"output": str(run.storage)}
    _begun[key := fingerprint(settings)] = run
    try:
        yield settings
    finally:
        _begun.pop(key, None)
