"""Runs an export: finds out whether the folder is up to date, and brings it there if not."""

import dataclasses
import os
from typing import Any

import msgspec

from clipkiln.exports import places
from clipkiln.exports.folder import ExportFolder
from clipkiln.exports.request import REVISION, Exported, ExportRequest, FormatName
from clipkiln.store.index import Version, open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import amount


def export(
    dataset: str | os.PathLike[str],
    to: str | os.PathLike[str],
    format: FormatName | None = None,
    *,
    version: int | None = None,
    split: str | None = None,
    where: str | None = None,
    copy: bool = False,
) -> dict[str, Any]:
    """Exports a dataset to the folder `to`, and returns what `clipkiln export --json` prints.

    An earlier export in that folder is brought up to date. Without `format`, WebDataset shards go
    to a new or empty folder. Raises UsageError if the dataset does not suit the format.
    """
    request = ExportRequest(os.fspath(to), format or "webdataset", split, where, copy)
    storage = open_storage(dataset)
    if format is None:
        ExportFolder(request.to).require_unused()
    return dataclasses.asdict(update(storage, open_version(storage, version), request))


def update(storage: Storage, version: Version, request: ExportRequest) -> Exported:
    """Makes the requested folder show this version."""
    folder = ExportFolder(request.to)
    places.require_writable_name(folder.root, in_configs=request.format != "webdataset")
    request = msgspec.structs.replace(request, to=folder.root)
    asked = fingerprint(REVISION, request, version.version, version.digest, version.config)
    result = folder.result_of(asked) or _write(storage, version, request, folder, asked)
    if folder.edited:
        result.notes.append(
            f"{amount(folder.edited, 'file')} that you had edited went out of date, and "
            f"moved to {folder.state / 'edited'}."
        )
    if folder.stale:
        result.notes.append(
            f"{amount(folder.stale, 'cache')} of the trainer held clips that changed or are gone, "
            f"and moved to {folder.state / 'stale'}. Run the trainer's caching step again."
        )
    return result


def _write(
    storage: Storage, version: Version, request: ExportRequest, folder: ExportFolder, asked: str
) -> Exported:
    # Imported here, since an export with nothing to do would spend most of its time on them.
    from clipkiln.exports import shards
    from clipkiln.exports.clips import writing
    from clipkiln.exports.selection import Selection

    selection = Selection(storage, version, request)
    result = Exported(folder.root, version.version, request.format)
    add_files = shards.add_shards if request.format == "webdataset" else writing.add_clips
    with folder.updating():
        add_files(selection, folder, result)
        folder.commit(asked, result)
    return result
