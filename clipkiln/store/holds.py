"""Lets a running reader keep its version from `gc`, through a lock on the version's index.

The reader writes nothing, and the system drops its lock when it dies.
"""

import contextlib
import fcntl
import os
import weakref
from typing import Any

from clipkiln.store.storage import INDEX, Storage


class Hold:
    """Holds a local version for as long as this object, or a copy in any process, is alive."""

    def __init__(self, storage: Storage, folder: str) -> None:
        self._place = storage, folder
        if storage.is_local:
            with contextlib.suppress(OSError):  # a file system without locks can still be read
                descriptor = os.open(storage.url(f"{folder}/{INDEX}"), os.O_RDONLY)
                weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hold, self._place


def is_held(storage: Storage, folder: str) -> bool:
    if not storage.is_local:
        return False
    path = storage.url(f"{folder}/{INDEX}")
    # NFS grants an exclusive lock only on a file that is open for writing.
    with open(path, "r+b" if os.access(path, os.W_OK) else "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
