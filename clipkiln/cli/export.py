import json
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset, add_json


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder on this machine")
    parser.add_argument("--copy", action="store_true", help="copy shards instead of linking them")
    add_json(parser)


def run(args: Namespace) -> None:
    import dataclasses

    from clipkiln.export.shards import export
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage
    from clipkiln.util.wording import counted

    storage = open_storage(args.dataset)
    done = export(storage, open_version(storage, args.version), args.folder, args.copy)
    if args.json:
        print(json.dumps(dataclasses.asdict(done), ensure_ascii=False))
        return
    print(f"Exported version {done.version} of {storage} to {done.folder}")
    print(f"  samples  {counted(done.splits)}")
    print(f"  shards   {counted(done.shards)}")
