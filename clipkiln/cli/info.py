"""The commands that describe a dataset: info and diff."""

import json
from typing import Annotated, Any

from clipkiln.cli.arguments import AsJson, Location, VersionNumber, Whole
from clipkiln.records import Rejection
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
        rejected: List the last run's rejected records and clips as JSON lines.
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
            "revision": shown.revision,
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

    latest = notes.latest(
        storage, open_version(storage, number) if number else current_version(storage)
    )
    if latest is None or not (latest.refused or latest.rejected):
        raise notes.no_records(storage)
    for rejection in tables.read_rejections(storage, latest.refused or latest.rejected):
        say(json.dumps(_rejection_row(rejection), ensure_ascii=False))
    records = latest.refused or latest.records
    for outcome in tables.read_outcomes(storage, records) if records else ():
        for clip, rejection in outcome.clip_rejections():
            say(json.dumps(_rejection_row(rejection, clip.span), ensure_ascii=False))


def _rejection_row(rejection: Rejection, span: tuple[float, float] | None = None) -> dict[str, Any]:
    row = {name: getattr(rejection, name) for name in ("source", "line", "status", "reason")}
    return row | {"message": str(rejection)} | ({"start": span[0], "end": span[1]} if span else {})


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
    from clipkiln.manage.versions import differences, previous_number, rejected_clips
    from clipkiln.util.specs import changed_keys

    storage = open_storage(dataset)
    after = open_version(storage, new)
    before = open_version(storage, old or previous_number(storage, after.version))
    sources: dict[str, list[str]] = {change: [] for change in _MARKS}
    for change, outcome in differences(storage, before, after):
        sources[change].append(outcome.source)
    sources = {change: sorted(names) for change, names in sources.items()}
    settings = changed_keys(before.config, after.config)
    clips = sorted(rejected_clips(storage, before, after))
    if as_json:
        facts = {"old": before.version, "new": after.version, **sources, "settings": settings}
        facts |= {"rejected_clips": clips} if clips else {}
        say(json.dumps(facts, ensure_ascii=False))
        return
    shared = len(set(before.shardlist) & set(after.shardlist))
    say(f"Version {before.version} to {after.version} of {storage}")
    say(f"  records   {counted({change: len(names) for change, names in sources.items()})}")
    say(f"  samples   {before.samples:,} to {after.samples:,}")
    say(f"  shards    {len(before.shardlist):,} to {len(after.shardlist):,}, {shared:,} in both")
    if settings:
        say(f"  settings  {', '.join(settings)}")
    for mark, names in [
        *((_MARKS[change], names) for change, names in sources.items()),
        ("-", clips),
    ]:
        for name in names[:_MOST_SHOWN]:
            say(f"{mark} {name}")
        if names[_MOST_SHOWN:]:
            say(f"{mark} and {len(names) - _MOST_SHOWN:,} more; --json lists them all")
