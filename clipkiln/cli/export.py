import dataclasses
import json

from clipkiln.cli.arguments import AsJson, Location, VersionNumber
from clipkiln.util.wording import counted, say


def export(
    dataset: Location,
    folder: str,
    /,
    *,
    version: VersionNumber = None,
    copy: bool = False,
    as_json: AsJson = False,
) -> None:
    """Lay a version out for other readers.

    Args:
        folder: A new or empty folder on this machine.
        copy: Copy shards instead of linking them.
    """
    from clipkiln.export import shards
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage

    storage = open_storage(dataset)
    done = shards.export(storage, open_version(storage, version), folder, copy)
    if as_json:
        say(json.dumps(dataclasses.asdict(done), ensure_ascii=False))
        return
    say(f"Exported version {done.version} of {storage} to {done.folder}")
    say(f"  samples  {counted(done.splits)}")
    say(f"  shards   {counted(done.shards)}")
