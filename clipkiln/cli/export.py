import json
from typing import Annotated

from cyclopts import Parameter

from clipkiln.cli.arguments import AsJson, Location, VersionNumber
from clipkiln.exports.request import Exported, FormatName
from clipkiln.util.wording import say


def export(
    dataset: Location,
    folder: str,
    /,
    *,
    format: FormatName | None = None,
    split: str | None = None,
    where: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    version: VersionNumber = None,
    copy: bool = False,
    as_json: AsJson = False,
) -> None:
    """Lay a dataset out for a trainer or another reader, after applying its edits.

    Args:
        folder: A folder on this machine. An earlier export in it is brought up to date.
        format: Without it, WebDataset shards go to a new or empty folder.
        split: Export only this split.
        where: Export only the samples that meet a condition, such as "frames >= 49".
        copy: Copy shards instead of linking them.
    """
    from clipkiln import api

    result = api.export(
        dataset, folder, format, version=version, split=split, where=where, copy=copy
    )
    if as_json:
        say(json.dumps(result, ensure_ascii=False))
    else:
        say(*Exported(**result).lines())
