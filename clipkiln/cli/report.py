from argparse import ArgumentParser, Namespace
from pathlib import Path

from clipkiln.cli.arguments import add_dataset
from clipkiln.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="the page (default: NAME-report.html, in this folder)",
    )


def run(args: Namespace) -> None:
    from clipkiln import files
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage

    storage = open_storage(args.dataset)
    version = open_version(storage, args.version)
    if args.output and files.is_url(args.output):
        raise UsageError(f"--output must be a local file, not {files.redact(args.output)}.")
    page = Path(args.output or ".").expanduser().resolve()
    if page.is_dir():
        page /= f"{files.name(storage.root)}-report.html"
    if not files.is_url(storage.root) and page.is_relative_to(Path(storage.root).resolve()):
        raise UsageError(f"{page} would be inside the dataset. Name another place with --output.")

    from clipkiln.report.page import render

    text = render(storage, version)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, encoding="utf-8", errors="replace")
    print(page)
