"""Brings the folders of the setting `exports` up to date after a build."""

import os
from collections.abc import Sequence
from dataclasses import replace

from clipkiln.engine.publish.summary import Summary
from clipkiln.errors import ClipkilnError
from clipkiln.exports.request import Exported, ExportRequest
from clipkiln.exports.running import update
from clipkiln.store import notes
from clipkiln.store.storage import Storage
from clipkiln.store.tars import DamagedShard


class ExportFailed(ClipkilnError):
    """The dataset is up to date, but an export is not (exit status 3)."""

    exit_status = 3

    def __init__(self, summary: Summary, faults: Sequence[str]) -> None:
        super().__init__(summary, faults)
        self.summary, self._faults = summary, faults

    def lines(self) -> list[str]:
        state = (
            f"{self.summary.output} was built, and is at version {self.summary.version.version}."
        )
        return [state, *self._faults]


def with_exports(storage: Storage, requests: Sequence[ExportRequest], summary: Summary) -> Summary:
    """Runs every export, and adds them to the summary. One that is refused stops no other."""
    done: list[Exported] = []
    faults = []
    for request in requests:
        try:
            if any(one.folder == os.path.realpath(request.to) for one in done):
                raise ClipkilnError("another export goes there too. Give each its own folder.")
            done.append(update(storage, summary.version, request))
        except ClipkilnError as error:
            if isinstance(error, DamagedShard):  # so that the next build makes the shard again
                notes.note_damaged(storage, notes.damaged_shards(storage) | {error.file})
            faults.append(f"The export to {request.to} failed: {error}")
    summary = replace(summary, exports=done)
    if faults:
        raise ExportFailed(summary, faults)
    return summary
