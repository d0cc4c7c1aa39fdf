"""The stages that concern the dataset as a whole."""

from clipkiln.engine.compare.scanning import format_notes
from clipkiln.engine.publish.exporting import with_exports
from clipkiln.engine.run import Run
from clipkiln.tasks.stage import log, stage


@stage()
def scan(run: Run) -> None:
    """Reads the manifests into records."""
    run.scan()
    log(*format_notes(run.scanned.formats))


@stage()
def compare(run: Run) -> None:
    """Finds the records that differ from what is stored."""
    run.compare()
    run.begin()
    found = run.changes
    log(f"{found.pending} of {found.total} records need work, from {found.jobs} sources")


@stage()
def publish(run: Run) -> None:
    """Makes the new version current, if it differs from the last."""
    run.publish()
    log(*str(run.summary).splitlines())


@stage()
def export(run: Run) -> None:
    """Brings each folder of `exports` up to the version that is now current."""
    run.summary = with_exports(run.storage, run.settings.exports, run.summary)
    for result in run.summary.exports:
        log(*result.lines())
