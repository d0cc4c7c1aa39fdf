from argparse import ArgumentParser, Namespace

from clipkiln.cli.arguments import add_dataset
from clipkiln.util.wording import amount


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser, version=False)
    parser.add_argument(
        "version", nargs="?", type=int, help="by default the one before the current"
    )


def run(args: Namespace) -> None:
    from clipkiln.manage.versions import rollback
    from clipkiln.store.opening import open_storage

    storage = open_storage(args.dataset)
    version = rollback(storage, args.version)
    print(f"{storage} is at version {version.version}, with {amount(version.samples, 'sample')}.")
