import json
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset, add_json


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    add_json(parser)
    parser.add_argument(
        "--rejected", action="store_true", help="list the last run's rejected records as JSON lines"
    )


def run(args: Namespace) -> None:
    if args.rejected:
        _list_rejected(args)
    else:
        _describe(args)


def _list_rejected(args: Namespace) -> None:
    from clipkiln.store import notes, tables
    from clipkiln.store.index import current_version, open_version
    from clipkiln.store.opening import open_storage

    storage = open_storage(args.dataset)
    latest = None if args.version else notes.latest(storage, current_version(storage))
    folder = (latest and latest.rejected) or open_version(storage, args.version).folder
    for rejection in tables.read_rejections(storage, folder):
        row = {name: getattr(rejection, name) for name in ("source", "line", "status", "reason")}
        print(json.dumps(row | {"message": str(rejection)}, ensure_ascii=False))


def _describe(args: Namespace) -> None:
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage
    from clipkiln.util.wording import counted, size_text

    storage = open_storage(args.dataset)
    version, kept = open_version(storage, args.version), list(open_version(storage).history)
    size = sum(shard.filesize for shard in version.shardlist)
    if args.json:
        facts = {
            "version": version.version,
            "format": version.clipkiln_format,
            "recipe": version.name,
            "samples": version.samples,
            "splits": version.splits,
            "shards": len(version.shardlist),
            "bytes": size,
            "records": version.records,
            "classes": version.classes,
            "versions": kept,
            "config": version.config,
        }
        print(json.dumps(facts, ensure_ascii=False))
        return
    config = version.config
    rows = {
        "recipe": version.name,
        "input": config["input"],
        "samples": f"{version.samples:,} ({counted(version.splits)})",
        "shards": f"{len(version.shardlist):,} ({size_text(size)})",
        "records": counted(version.records),
        "classes": len(version.classes),
        "frames": config["frames"],
        **{
            key: " ".join(f"{k}={v}" for k, v in config[key].items())
            for key in ("sampling", "transform")
        },
        "versions": ", ".join(map(str, kept)),
    }
    print(f"{storage}, version {version.version}")
    print("\n".join(f"  {name:10}{value}" for name, value in rows.items() if value))
