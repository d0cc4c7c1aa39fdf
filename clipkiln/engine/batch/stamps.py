"""Checks, after a job's last read, that its files are still as they were when it began."""

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.jobs import Job
from clipkiln.errors import BadInput


def changed_files(job: Job, stamper: files.Stamper | None = None) -> set[str]:
    """Returns the paths whose stamps have moved, if a worker may have read them."""
    stamps = {path: stamp for pending in job.records for path, stamp in pending.stamps.items()}
    changed, stamper = set(), stamper or files.Stamper()
    for path, stamp in stamps.items() if job.scratch else ():
        try:
            # Without a validator there is nothing to compare, and the next run reads it anyway.
            if not stamp.startswith(files.UNSURE) and stamper.stamp(path).token != stamp:
                changed.add(path)
        except OSError:
            changed.add(path)
    return changed


def reject_changed(job: Job, stamper: files.Stamper) -> None:
    """Forgets all that was learned from files that changed, and fails their records for now."""
    changed = changed_files(job, stamper)
    for pending in job.records:
        if moved := changed.intersection(pending.stamps):
            unread = dict.fromkeys(pending.stamps.values(), "")
            pending.clips = []
            pending.outcome = replace(
                pending.outcome, files=unread, plan="", facts=None, signature=b"", attempt=""
            )
            cause = f"{files.redact(min(moved))} changed while it was read. Build again."
            pending.reject(BadInput("changed", cause))
