"""The scan stage."""

from prefect import get_run_logger

from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage("scan")
def scan(run: Run) -> None:
    """Reads the manifests into records."""
    run.scan()
    for note in run.input_notes():
        get_run_logger().info("%s", note)
