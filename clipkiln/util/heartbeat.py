"""How a worker shows that it is still making progress, so that only a hang times out."""

import time
from collections.abc import Callable

_INTERVAL_SECONDS = 0.2
_listener: Callable[[], None] | None = None
_due = 0.0


def listen(listener: Callable[[], None]) -> None:
    global _listener
    _listener = listener


def beat() -> None:
    """Reports progress to the listener. It is cheap enough to call for every packet."""
    global _due
    if _listener is not None and (now := time.monotonic()) >= _due:
        _due = now + _INTERVAL_SECONDS
        _listener()
