import contextlib
import sys
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset
from clipkiln.errors import ClipkilnError


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("--decode", action="store_true", help="also decode every sample")


def run(args: Namespace) -> int:
    from clipkiln.store import notes
    from clipkiln.store.index import open_version
    from clipkiln.store.storage import open_storage
    from clipkiln.store.verifying import damaged_shards

    storage = open_storage(args.dataset)
    version = open_version(storage, args.version)
    damaged = dict(damaged_shards(storage, version, args.decode))
    for url, fault in damaged.items():
        print(f"{storage}/{url} {fault}.")
    counts = f"{version.samples:,} samples in {len(version.shardlist):,} shards"
    if not damaged:
        print(f"Version {version.version} is whole: {counts}.")
        return 0
    remedy = "Restore them from a copy, or verify again when the dataset can be written to."
    with contextlib.suppress(ClipkilnError, OSError), storage.writer():
        notes.note_damaged(storage, notes.damaged_shards(storage) | damaged.keys())
        remedy = f"Make them again with: clipkiln build output={storage}"
    print(f"Damaged shards: {len(damaged):,}, of {counts}. {remedy}", file=sys.stderr)
    return 1
