"""Brings the folders of the setting `exports` up to date after a build."""

from collections.abc import Sequence
from dataclasses import replace

from clipkiln.engine.publish.summary import Summary
from clipkiln.errors import ClipkilnError
from clipkiln.exports.request import ExportRequest
from clipkiln.exports.running import update
from clipkiln.store.storage import Storage
from clipkiln.store.tars import DamagedShard


def with_exports(storage: Storage, requests: Sequence[ExportRequest], summary: Summary) -> Summary:
    """Runs every export, and adds them to the summary. One that is refused stops no other."""
    done, faults = [], []
    for request in requests:
        try:
            done.append(update(storage, summary.version, request))
        except DamagedShard:
            raise  # the run notes it, so that the next build makes the shard again
        except ClipkilnError as error:
            faults.append(f"The export to {request.to} failed: {error}")
    if faults:
        state = f"{storage} is up to date, at version {summary.version.version}."
        raise ClipkilnError(state, *faults)
    return replace(summary, exports=done)
