"""The ways in which things go wrong. Any other exception is a bug, and stops the run."""

import difflib
from collections.abc import Iterable


class ClipkilnError(Exception):
    """The command cannot go on, and nothing was published (exit status 1)."""


class UsageError(ClipkilnError):
    """The command line or the config is wrong (exit status 2)."""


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


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `name`, or all of them where none is near."""
    known = sorted(choices)
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]}?" if near else f"The choices are: {', '.join(known)}."
