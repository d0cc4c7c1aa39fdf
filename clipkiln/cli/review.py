from typing import Annotated

from cyclopts import Parameter

from clipkiln.cli.arguments import Location, Whole
from clipkiln.util.wording import command, say


def review(
    dataset: Location,
    /,
    *,
    edits: str | None = None,
    port: Annotated[int, Whole, Parameter(show_default=False)] = 0,
) -> None:
    """Serve a page on which to watch, edit, filter and export a dataset's clips.

    Args:
        edits: The CSV file or workbook that edits are saved to. By default the dataset's own.
        port: The port on 127.0.0.1. By default any free one.
    """
    import contextlib
    import gc
    import sys

    gc.set_threshold(1_000_000)  # imports and the table of clips make millions of lasting objects

    from clipkiln.review.server import serve
    from clipkiln.review.session import Session
    from clipkiln.store.opening import open_storage

    session = Session(open_storage(dataset), edits)
    reviewed = session.dataset

    def announce(address: str) -> None:
        say(f"Open {address}", f"Edits are saved to {reviewed.file.name}. Ctrl-C stops the server.")
        sys.stdout.flush()

    with contextlib.suppress(KeyboardInterrupt):
        serve(session, port, announce)
    reviewed.catch_up()
    if reviewed.is_pending:
        named = [f"edits={reviewed.file.name}"] if reviewed.names_other_file else []
        build = command("clipkiln", "build", f"output={reviewed.storage}", *named)
        say("To apply the edits, run:", f"  {build}")
