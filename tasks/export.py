"""The export stage."""

from prefect import get_run_logger

from clipkiln.engine.publish.exporting import with_exports
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage
from clipkiln.util.wording import printable


@stage("export")
def export(run: Run, summary: Summary) -> Summary:
    """Brings each folder of `exports` up to the version that is now current."""
    summary = with_exports(run.storage, run.settings.exports, summary)
    for result in summary.exports:
        get_run_logger().info("%s", printable(*result.lines()))
    return summary
