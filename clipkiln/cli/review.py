from typing import Annotated

from cyclopts import Parameter

from clipkiln.cli.arguments import Location, Whole
from clipkiln.util.wording import say


def review(
    dataset: Location,
    /,
    *,
    edits: str | None = None,
    port: Annotated[int, Whole, Parameter(show_default=False)] = 0,
) -> None:
    """Serve a page for watching a dataset's clips, dropping them and changing their captions.

    Args:
        edits: The CSV file that edits are saved to. By default the dataset's own.
        port: The port on 127.0.0.1. By default any free one.
    """
    import contextlib
    import sys

    from clipkiln.review.server import serve
    from clipkiln.review.session import Session
    from clipkiln.store.opening import open_storage

    session = Session(open_storage(dataset), edits)

    def announce(address: str) -> None:
        say(f"Open {address}", f"Edits are saved to {session.file.path}. Ctrl-C stops the server.")
        sys.stdout.flush()

    with contextlib.suppress(KeyboardInterrupt):
        serve(session, port, announce)
    if session.file.path.exists():
        say("To apply the edits, run:", f"  {session.command}")
