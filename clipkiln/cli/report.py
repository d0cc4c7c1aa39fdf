from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from clipkiln.cli.arguments import Location, VersionNumber
from clipkiln.errors import UsageError
from clipkiln.util.wording import say


def report(
    dataset: Location,
    /,
    *,
    version: VersionNumber = None,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
) -> None:
    """Write an HTML page about a dataset.

    Args:
        output: The page's file. By default NAME-report.html, in this folder.
    """
    from clipkiln import files
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage

    storage = open_storage(dataset)
    opened = open_version(storage, version)
    if output and files.is_url(output):
        raise UsageError(f"--output must be a local file, not {files.redact(output)}.")
    page = Path(output or ".").expanduser().resolve()
    if page.is_dir():
        page /= f"{files.name(storage.root)}-report.html"
    if not files.is_url(storage.root) and page.is_relative_to(Path(storage.root).resolve()):
        raise UsageError(f"{page} would be inside the dataset. Name another place with --output.")

    from clipkiln.report.page import render

    text = render(storage, opened)
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text, encoding="utf-8", errors="replace")
    say(page)
