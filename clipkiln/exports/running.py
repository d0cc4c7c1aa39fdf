"""Runs an export: finds out whether the folder is up to date, and brings it there if not."""

import msgspec

from clipkiln.exports import places
from clipkiln.exports.folder import ExportFolder
from clipkiln.exports.request import REVISION, Exported, ExportRequest
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import amount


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
