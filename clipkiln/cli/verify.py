import contextlib
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from clipkiln.cli.arguments import add_dataset
from clipkiln.errors import ClipkilnError
from clipkiln.util.wording import amount

if TYPE_CHECKING:
    from clipkiln.store.index import Version
    from clipkiln.store.storage import Storage

_MOST_LISTED = 50


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("--decode", action="store_true", help="also decode every sample")


def run(args: Namespace) -> int:
    from clipkiln.manage.verifying import damaged_shards
    from clipkiln.store import notes
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage

    storage = open_storage(args.dataset)
    version = open_version(storage, args.version)
    damaged = dict(damaged_shards(storage, version, args.decode))
    for url, fault in damaged.items():
        print(f"{storage}/{url} {fault}.")
    if len(version.splits) > 1:
        _report_straddling(storage, version)
    counts = f"{amount(version.samples, 'sample')} in {amount(len(version.shardlist), 'shard')}"
    if not damaged:
        print(f"Version {version.version} is whole: {counts}.")
        return 0
    remedy = "Restore them from a copy, or verify again when the dataset can be written to."
    with contextlib.suppress(ClipkilnError, OSError), storage.writer():
        notes.note_damaged(storage, notes.damaged_shards(storage) | damaged.keys())
        remedy = f"Make them again with: clipkiln build output={storage}"
    print(f"Damaged shards: {len(damaged):,}, of {counts}. {remedy}", file=sys.stderr)
    return 1


def _report_straddling(storage: "Storage", version: "Version") -> None:
    from clipkiln.engine.compare.duplicates import straddling
    from clipkiln.filters import Filters
    from clipkiln.store import notes, tables

    latest = notes.latest(storage, version)  # hashes may have been added since it was published
    assert latest is not None
    filters = latest.config.get("filter", {})
    distance = filters.get("duplicate_distance", Filters.duplicate_distance)
    count = 0
    for one, other in straddling(tables.read_outcomes(storage, latest.records), distance):
        count += 1
        if count <= _MOST_LISTED:
            how = one.likeness(other)
            print(f"{one.source} ({one.split}) {how} {other.source} ({other.split}).")
    if count:
        print(
            f"Duplicates that straddle splits: {count:,}. Put them in one split, or build with "
            "filter.duplicates=similar to keep one file of each."
        )
    elif filters.get("duplicates") not in ("similar", "mark"):
        print(
            "No exact copy straddles splits. To look for re-encoded ones too, build with "
            "filter.duplicates=mark."
        )
