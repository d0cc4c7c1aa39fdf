"""The publish stage."""

from prefect import get_run_logger

from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage("publish")
def publish(run: Run) -> Summary:
    """Makes the new version current, if it differs from the last."""
    summary = run.publish()
    get_run_logger().info("%s", summary)
    return summary
