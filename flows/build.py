"""The build flow, which is also the refresh."""

from contextlib import AbstractContextManager
from typing import Any

from prefect import flow

from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.flows import artifacts
from clipkiln.flows.launch import prepared_run
from clipkiln.flows.runners import Runner, local_runner
from clipkiln.tasks.publish import publish
from clipkiln.tasks.scan import scan


@flow(name="clipkiln-build", persist_result=False)
def build_flow(settings: dict[str, Any]) -> Summary:
    """Builds or refreshes a dataset. `settings` holds the keys of `clipkiln build`, nested."""
    with prepared_run(settings) as run, artifacts.reporting(run) as report:
        scan(run)
        with _runner(run) as runner:
            for batches in run.rounds():
                for part in runner.build(batches):
                    report.advance(run.add(part))
            run.written.update(runner.pack(run.layout.plans()))
        summary = publish(run)
        report.finish(summary)
        return summary


def _runner(run: Run) -> AbstractContextManager[Runner]:
    if run.settings.runner.name == "local":
        return local_runner(run)
    from clipkiln.flows.ray.runner import ray_runner

    return ray_runner(run)
