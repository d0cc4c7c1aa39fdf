"""Building, planning and exporting from Python.

The builder is slow to import, so each function imports it only when it needs it.
"""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from clipkiln.annotations.dataset_edits import edits_are_pending
from clipkiln.errors import ClipkilnError
from clipkiln.exports import running
from clipkiln.exports.folder import ExportFolder
from clipkiln.exports.request import ExportRequest, FormatName
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage

if TYPE_CHECKING:
    from clipkiln.conf.request import ConfigSource, Request
    from clipkiln.engine.publish.summary import Summary


def build(*, config: "ConfigSource | None" = None, **settings: Any) -> dict[str, Any]:
    """Builds or refreshes a dataset, and returns what `clipkiln build --json` prints.

    `settings` are the command line's keys, nested (`sampling={"num_frames": 8}`) or dotted
    (`**{"sampling.num_frames": 8}`). They lie over `config`: a YAML file, or the DictConfig of a
    Hydra app. Raises UsageError for wrong settings, and ClipkilnError if nothing was published.
    """
    from clipkiln.flows.launch import launch

    return launch(_request(config, settings)).as_json()


def plan(
    *, config: "ConfigSource | None" = None, seconds: float = 40, **settings: Any
) -> dict[str, Any]:
    """Returns what `clipkiln plan --json` prints: what `build` would do with these arguments.

    Sources are tried for about `seconds`, and the rest is estimated. The dataset is not changed.
    """
    from clipkiln.conf.stored import configure
    from clipkiln.dryrun.estimating import plan_build

    return plan_build(configure(_request(config, settings)), seconds).as_json()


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

    Pending edits are applied first, unless `version` names the version to export. An earlier
    export in that folder is brought up to date. Without `format`, WebDataset shards go to a new or
    empty folder. Raises UsageError if the dataset does not suit the format.
    """
    summary = apply_edits(dataset) if version is None else None
    request = ExportRequest(os.fspath(to), format or "webdataset", split, where, copy)
    storage = open_storage(dataset)
    if format is None:
        ExportFolder(request.to).require_unused()
    result = dataclasses.asdict(running.update(storage, open_version(storage, version), request))
    if summary and summary.published:
        result["notes"].insert(0, f"The edits were applied first, as version {result['version']}.")
    return result


def apply_edits(dataset: str | os.PathLike[str]) -> "Summary | None":
    """Refreshes a dataset with its stored settings if it has pending edits, and else returns None.

    Raises ClipkilnError if the edits cannot be read or applied.
    """
    storage = open_storage(dataset)
    open_version(storage)
    try:
        if not edits_are_pending(storage):
            return None
        from clipkiln.flows.launch import launch

        return launch(_request(None, {"output": storage.root}))
    except ClipkilnError as error:
        refusal = ClipkilnError(f"The edits of {storage} must be applied first:", *error.lines())
        refusal.exit_status = error.exit_status
        raise refusal from error


def _request(config: "ConfigSource | None", settings: dict[str, Any]) -> "Request":
    from clipkiln.conf.merging import merged
    from clipkiln.conf.request import from_config, from_values

    return merged(from_config(config), from_values(settings))
