"""The ways in which things go wrong. Any other exception is a bug, and stops the run."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator

CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
"""Faults of our own disk, which no input is to blame for."""


class ClipkilnError(Exception):
    """The command cannot go on, and nothing was published (exit status 1).

    Give each line of the message as an argument. A line break within one is taken for part of a
    user's text, which the command line spells out.
    """

    exit_status = 1

    def lines(self) -> list[str]:
        return [str(line) for line in self.args] or [""]

    def __str__(self) -> str:
        return "\n".join(self.lines())


class UsageError(ClipkilnError):
    """The command line or the config is wrong (exit status 2)."""

    exit_status = 2


class BadInput(ValueError):
    """One record cannot be built. `reason` is the short name that it is counted under."""

    status = "failed"

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class Filtered(BadInput):
    """The record is sound, but the config leaves it out. It does not count towards `max_failed`."""

    status = "filtered"


@contextlib.contextmanager
def reading_input() -> Iterator[None]:
    """Turns a failure to read a record's files into its rejection. A full disk stays an error."""
    try:
        yield
    except MemoryError:
        raise BadInput("killed", "there is not enough memory for it. Lower workers=.") from None
    except (FileNotFoundError, NotADirectoryError) as error:
        where = error.filename or "it"
        raise BadInput("missing", f"{where} does not exist. Check the path, or root=.") from None
    except OSError as error:
        if error.errno in CANNOT_WRITE:
            raise
        where, cause = error.filename or "it", error.strerror or error
        raise BadInput("io_error", f"{where} cannot be read ({cause}). Check the file.") from None


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `name`, or all of them where none is near."""
    known = sorted(choices)
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]}?" if near else f"The choices are: {', '.join(known)}."
