from prefect import get_run_logger

from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage
def scan(run: Run) -> None:
    """Reads the manifests, and compares them with the current version."""
    run.begin()
    get_run_logger().info("%d of %d records need work", run.changes.pending, run.changes.total)
