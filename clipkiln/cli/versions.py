"""The commands that look after a dataset's versions: verify, rollback, recover and gc."""

import sys
from typing import Annotated

from cyclopts import Parameter

from clipkiln.cli.arguments import Location, VersionNumber, Whole
from clipkiln.errors import UsageError
from clipkiln.store import notes
from clipkiln.store.index import Version, open_version
from clipkiln.store.numbering import number_of
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import SHARDS, Storage
from clipkiln.util.wording import amount, command, say, size_text

_MOST_LISTED = 50
Quick = Annotated[bool, Parameter(help="Check the shards by their sizes, without reading them.")]


def verify(dataset: Location, /, *, version: VersionNumber = None, decode: bool = False) -> int:
    """Check a dataset's index, tables and shards.

    Args:
        decode: Also read every sample through webdataset, and decode it.
    """
    from clipkiln.manage import verifying

    storage = open_storage(dataset)
    opened = open_version(storage, version)
    faults = verifying.verify(storage, opened, decode)
    noted = verifying.note_findings(storage, opened, faults)
    counts = f"{amount(opened.samples, 'sample')} in {amount(len(opened.shardlist), 'shard')}"
    if not faults:
        if len(opened.splits) > 1:
            _report_straddling(storage, opened)
        say(f"Version {opened.version} is whole: {counts}.")
        return 0
    for fault in faults:
        say(fault.finding)
    own = all(fault.file.startswith((SHARDS, opened.folder)) for fault in faults)
    remedy = f"Go back to what is whole with: {command('clipkiln', 'recover', storage)}"
    if not noted:
        remedy = "Restore them from a copy, or verify again when the dataset can be written to."
    elif own and opened.version == open_version(storage).version:
        remedy = f"Make them again with: {_refresh_command(storage)}"
    say(f"Damaged files: {len(faults):,}. {remedy}", file=sys.stderr)
    return 1


def _refresh_command(storage: Storage) -> str:
    return command("clipkiln", "build", f"output={storage}")


def _report_straddling(storage: Storage, version: Version) -> None:
    from clipkiln.engine.compare.duplicates import straddling
    from clipkiln.filters import Filters
    from clipkiln.store import tables, upgrade

    latest = notes.latest(storage, version)  # hashes may have been added since it was published
    assert latest is not None
    filters = latest.config.get("filter", {})
    distance = filters.get("duplicate_distance", Filters.duplicate_distance)
    outcomes, count = map(upgrade.upgraded, tables.read_outcomes(storage, latest.records)), 0
    for one, other in straddling(outcomes, distance):
        count += 1
        if count <= _MOST_LISTED:
            how = one.likeness(other)
            say(f"{one.source} ({one.split}) {how} {other.source} ({other.split}).")
    if count:
        say(
            f"Duplicates that straddle splits: {count:,}. Put them in one split, or build with "
            "filter.duplicates=similar to keep one file of each."
        )
    elif filters.get("duplicates") not in ("similar", "mark"):
        say(
            "No exact copy straddles splits. To look for re-encoded ones too, build with "
            "filter.duplicates=mark."
        )


def rollback(dataset: Location, version: Annotated[int | None, Whole] = None, /) -> None:
    """Make an earlier version current.

    Args:
        version: By default the one before the current.
    """
    from clipkiln.manage import versions

    storage = open_storage(dataset)
    current = versions.rollback(storage, version)
    say(f"{storage} is at version {current.version}, with {amount(current.samples, 'sample')}.")


def recover(dataset: Location, /, *, quick: Quick = False) -> int:
    """Rebuild a damaged dataset's index from the versions that are whole."""
    from clipkiln.manage import recovering

    storage = open_storage(dataset)
    done = recovering.recover(storage, quick)
    current = done.current
    for folder, fault in done.faults.items():
        fate = "" if folder == current.folder else " It is no longer listed, so gc may delete it."
        say(f"Version {number_of(folder)} is not whole: {fault.finding}{fate}")
    for path in done.rewritten:
        say(f"Wrote {storage}/{path} again.")
    say(
        f"{storage} is at version {current.version}, with {amount(current.samples, 'sample')}. "
        f"It keeps: {', '.join(map(str, current.history))}."
    )
    if current.folder not in done.faults:
        return 0
    say(f"None is whole. Mend this one with: {_refresh_command(storage)}", file=sys.stderr)
    return 1


def gc(
    dataset: Location,
    /,
    *,
    keep: Annotated[int | None, Whole] = None,
    unfinished: bool = False,
    dry_run: bool = False,
    quick: Quick = False,
) -> None:
    """Delete old versions, and the shards that only they use.

    Args:
        keep: How many of the newest versions to spare; by default 2, but a bucket's versions go
            only if it is given. The current one is always spared, and so is any that a running
            Dataset reads from a disk.
        unfinished: Also delete work that a build could resume from.
        dry_run: List what would go, and delete nothing.
    """
    from clipkiln.manage.collecting import collect_garbage

    if keep is not None and keep < 1:
        raise UsageError(f"--keep is {keep}. Give 1 or more.")
    garbage = collect_garbage(open_storage(dataset), keep, unfinished, dry_run, quick)
    for path in garbage.files if dry_run else ():
        say(path)
    for number in garbage.spared:
        say(f"Version {number} is spared, since a running Dataset reads it.")
    say(
        f"{'Would delete' if dry_run else 'Deleted'} {amount(len(garbage.files), 'file')} "
        f"({size_text(sum(garbage.files.values()))}); "
        f"versions: {', '.join(map(str, garbage.versions)) or 'none'}."
    )
