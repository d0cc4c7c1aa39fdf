"""How a worker shows that it is still making progress, so that only a hang times out."""

import time
from collections.abc import Callable

_listener: Callable[[], None] | None = None
_interval_seconds = _due = 0.0


def listen(listener: Callable[[], None], interval_seconds: float) -> None:
    global _listener, _interval_seconds, _due
    _listener, _interval_seconds = listener, interval_seconds
    _due = time.monotonic() + interval_seconds


def beat() -> None:
    """Reports progress to the listener. It is cheap enough to call for every packet."""
    global _due
    if _listener is not None and (now := time.monotonic()) >= _due:
        _due = now + _interval_seconds
        _listener()
