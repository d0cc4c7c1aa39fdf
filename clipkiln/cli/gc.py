from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset
from clipkiln.errors import UsageError
from clipkiln.util.wording import amount, size_text


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser, version=False)
    parser.add_argument(
        "--keep", type=int, default=2, metavar="N",
        help="spare the newest N versions (default 2); the current one is always spared",
    )  # fmt: skip
    parser.add_argument(
        "--unfinished", action="store_true", help="also delete work that a build could resume from"
    )
    parser.add_argument("--dry-run", action="store_true", help="list what would go; delete nothing")


def run(args: Namespace) -> None:
    from clipkiln.manage.versions import collect_garbage
    from clipkiln.store.opening import open_storage

    if args.keep < 1:
        raise UsageError(f"--keep is {args.keep}. Give 1 or more.")
    garbage = collect_garbage(open_storage(args.dataset), args.keep, args.unfinished, args.dry_run)
    for path in garbage.files if args.dry_run else ():
        print(path)
    print(
        f"{'Would delete' if args.dry_run else 'Deleted'} {amount(len(garbage.files), 'file')} "
        f"({size_text(sum(garbage.files.values()))}); "
        f"versions: {', '.join(map(str, garbage.versions)) or 'none'}."
    )
