"""The Prefect flow that runs the pipeline. It builds a dataset, and also refreshes it."""

import json
import os
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from prefect import Flow

from clipkiln.conf.request import from_values
from clipkiln.conf.stored import configure
from clipkiln.engine.compare.previous import redacted
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.flows import pipeline
from clipkiln.flows.history import SCHEDULER_VARIABLE, Timing, recorded
from clipkiln.util.processes import die_with

LONGEST_PARAMETERS = 400_000
"""Prefect refuses a run whose parameters are over 512 KiB as JSON."""


class _BuildFlow(Flow[..., Summary]):
    """Shows Prefect the settings without their secrets, and without what would not fit."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        settings = redacted(json.loads(json.dumps(parameters["settings"], default=str)))
        if len(json.dumps(settings)) > LONGEST_PARAMETERS:
            settings = {key: v if len(str(v)) < 1000 else "..." for key, v in settings.items()}
        return {"settings": settings}


class _OpenRunFlow(_BuildFlow):
    """A flow whose function holds an open run, with its locks and databases."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Prefect sends the flow to Ray with each task. A node gets the plain one instead."""
        return pkgutil.resolve_name, (f"{__name__}:build_flow",)


def _build(settings: dict[str, Any] | str) -> Summary:
    """Builds or refreshes a dataset.

    `settings` holds the keys of `clipkiln build`, nested, or names a JSON file of them.
    """
    if scheduler := os.environ.get(SCHEDULER_VARIABLE):
        die_with(int(scheduler))
    values = json.loads(Path(settings).read_bytes()) if isinstance(settings, str) else settings
    with Run(configure(from_values(values, literal=False))) as run:
        return _take(run, pipeline.steps(run), [])


def finish_in_flow(run: Run, steps: Iterable[pipeline.Step], taken: Sequence[Timing]) -> Summary:
    """Takes an open run's remaining steps in a flow run, which also shows those already `taken`."""

    def build(settings: dict[str, Any]) -> Summary:
        return _take(run, steps, taken)

    flow = _OpenRunFlow(build, build_flow.name, persist_result=False, validate_parameters=False)
    return flow(run.config.request | {"output": str(run.storage)})


def _take(run: Run, steps: Iterable[pipeline.Step], taken: Sequence[Timing]) -> Summary:
    with recorded(run, taken):
        for step in steps:
            step(run)
    return run.summary


_build.__name__ = _build.__qualname__ = "build_flow"  # deployments find a flow by this name
build_flow = _BuildFlow(_build, "clipkiln-build", persist_result=False)
