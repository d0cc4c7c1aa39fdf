"""The commands that describe a dataset: info and diff."""

import json
from typing import Annotated

from clipkiln.cli.arguments import AsJson, Location, VersionNumber, Whole
from clipkiln.store import notes
from clipkiln.store.index import current_version, open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import Storage
from clipkiln.util.wording import counted, say, size_text

_MARKS = {"added": "+", "removed": "-", "changed": "~"}
_MOST_SHOWN = 50


def info(
    dataset: Location,
    /,
    *,
    version: VersionNumber = None,
    as_json: AsJson = False,
    rejected: bool = False,
) -> None:
    """Describe a dataset, or list its rejected records.

    Args:
        rejected: List the last run's rejected records as JSON lines.
    """
    storage = open_storage(dataset)
    if rejected:
        _list_rejected(storage, version)
        return
    shown, kept = open_version(storage, version), list(open_version(storage).history)
    size = sum(shard.filesize for shard in shown.shardlist)
    if as_json:
        facts = {
            "version": shown.version,
            "format": shown.clipkiln_format,
            "recipe": shown.name,
            "samples": shown.samples,
            "splits": shown.splits,
            "shards": len(shown.shardlist),
            "bytes": size,
            "records": shown.records,
            "classes": shown.classes,
            "versions": kept,
            "config": shown.config,
        }
        say(json.dumps(facts, ensure_ascii=False))
        return
    config = shown.config
    rows = {
        "recipe": shown.name,
        "input": config["input"],
        "samples": f"{shown.samples:,} ({counted(shown.splits)})",
        "shards": f"{len(shown.shardlist):,} ({size_text(size)})",
        "records": counted(shown.records),
        "classes": len(shown.classes),
        "frames": config["frames"],
        **{
            key: " ".join(f"{k}={v}" for k, v in config[key].items())
            for key in ("sampling", "transform")
        },
        "versions": ", ".join(map(str, kept)),
    }
    say(f"{storage}, version {shown.version}")
    say(*(f"  {name:10}{value}" for name, value in rows.items() if value))


def _list_rejected(storage: Storage, number: int | None) -> None:
    from clipkiln.store import tables

    latest = None if number else notes.latest(storage, current_version(storage))
    folder = (latest and latest.rejected) or open_version(storage, number).folder
    for rejection in tables.read_rejections(storage, folder):
        row = {name: getattr(rejection, name) for name in ("source", "line", "status", "reason")}
        say(json.dumps(row | {"message": str(rejection)}, ensure_ascii=False))


def diff(
    dataset: Location,
    old: Annotated[int | None, Whole] = None,
    new: VersionNumber = None,
    /,
    *,
    as_json: AsJson = False,
) -> None:
    """Compare two versions of a dataset.

    Args:
        old: By default the version before NEW.
    """
    from clipkiln.manage.versions import differences, previous_number
    from clipkiln.util.specs import changed_keys

    storage = open_storage(dataset)
    after = open_version(storage, new)
    before = open_version(storage, old or previous_number(storage, after.version))
    sources: dict[str, list[str]] = {change: [] for change in _MARKS}
    for change, outcome in differences(storage, before, after):
        sources[change].append(outcome.source)
    sources = {change: sorted(names) for change, names in sources.items()}
    settings = changed_keys(before.config, after.config)
    if as_json:
        facts = {"old": before.version, "new": after.version, **sources, "settings": settings}
        say(json.dumps(facts, ensure_ascii=False))
        return
    shared = len(set(before.shardlist) & set(after.shardlist))
    say(f"Version {before.version} to {after.version} of {storage}")
    say(f"  records   {counted({change: len(names) for change, names in sources.items()})}")
    say(f"  samples   {before.samples:,} to {after.samples:,}")
    say(f"  shards    {len(before.shardlist):,} to {len(after.shardlist):,}, {shared:,} in both")
    if settings:
        say(f"  settings  {', '.join(settings)}")
    for change, names in sources.items():
        for name in names[:_MOST_SHOWN]:
            say(f"{_MARKS[change]} {name}")
        if names[_MOST_SHOWN:]:
            say(f"{_MARKS[change]} and {len(names) - _MOST_SHOWN:,} more; --json lists them all")
