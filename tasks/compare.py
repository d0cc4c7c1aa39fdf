"""The compare stage."""

from prefect import get_run_logger

from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage("compare")
def compare(run: Run) -> None:
    """Finds the records that differ from what is stored."""
    run.compare()
    run.begin()
    found = run.changes
    get_run_logger().info(
        "%d of %d records need work, from %d sources", found.pending, found.total, found.jobs
    )
