"""The scan stage."""

from prefect import get_run_logger

from clipkiln.engine.compare.scanning import format_notes
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import stage


@stage("scan")
def scan(run: Run) -> None:
    """Reads the manifests into records."""
    run.scan()
    get_run_logger().info("%s", " ".join(format_notes(run.scanned.formats)))
