"""Reads mask files, and puts their names into error messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from clipkiln import files
from clipkiln.errors import BadInput


@contextmanager
def reading(path: str) -> Iterator[bytes]:
    """Yields the file's bytes. A BadInput from the block is raised again with the file's name."""
    shown = files.redact(path)
    try:
        with files.open_binary(path) as stream:
            data = stream.read()
    except FileNotFoundError:
        raise BadInput("missing", f"{shown} does not exist. Check the masks' path.") from None
    except OSError as error:
        raise BadInput(
            "bad_mask", f"{shown} cannot be read ({error.strerror}). Check the masks' path."
        ) from None
    try:
        yield data
    except BadInput as error:
        raise BadInput(error.reason, f"{shown}: {error}") from None
