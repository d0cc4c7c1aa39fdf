import json
from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset, add_json

_MARKS = {"added": "+", "removed": "-", "changed": "~"}
_MOST_SHOWN = 50


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser, version=False)
    parser.add_argument("old", nargs="?", type=int, help="by default the version before NEW")
    parser.add_argument("new", nargs="?", type=int, help="by default the current version")
    add_json(parser)


def run(args: Namespace) -> None:
    from clipkiln.manage.versions import differences, previous_number
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage
    from clipkiln.util.specs import changed_keys
    from clipkiln.util.wording import counted

    storage = open_storage(args.dataset)
    new = open_version(storage, args.new)
    old = open_version(storage, args.old or previous_number(storage, new.version))
    sources: dict[str, list[str]] = {change: [] for change in _MARKS}
    for change, outcome in differences(storage, old, new):
        sources[change].append(outcome.source)
    sources = {change: sorted(names) for change, names in sources.items()}
    settings = changed_keys(old.config, new.config)
    if args.json:
        facts = {"old": old.version, "new": new.version, **sources, "settings": settings}
        print(json.dumps(facts, ensure_ascii=False))
        return
    shared = len(set(old.shardlist) & set(new.shardlist))
    print(f"Version {old.version} to {new.version} of {storage}")
    print(f"  records   {counted({change: len(names) for change, names in sources.items()})}")
    print(f"  samples   {old.samples:,} to {new.samples:,}")
    print(f"  shards    {len(old.shardlist):,} to {len(new.shardlist):,}, {shared:,} in both")
    if settings:
        print(f"  settings  {', '.join(settings)}")
    for change, names in sources.items():
        for name in names[:_MOST_SHOWN]:
            print(f"{_MARKS[change]} {name}")
        if names[_MOST_SHOWN:]:
            print(f"{_MARKS[change]} and {len(names) - _MOST_SHOWN:,} more; --json lists them all")
