"""How a worker sends messages and pictures to the driver while it works on a call."""

import mmap
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.source import MAX_PIXELS

# Pixels cross in a ring of shared memory. Only the pages that get written are ever allocated.
SLOTS, SLOT_BYTES = 3, 3 * MAX_PIXELS


class Channel:
    """A worker's line to the process that called it."""

    def __init__(self, connection: Connection, ring: mmap.mmap, context: Any) -> None:
        self._connection, self._ring = connection, ring
        self.context = context
        """The object that the pool was made with: for a build, its pipeline."""
        self._shared = self._released = 0

    def send(self, message: Any) -> None:
        self._connection.send(("message", message))

    def share(self, message: Any, frames: Sequence[NDArray[Any]]) -> None:
        """Sends `(message, stacked frames)`, first waiting while the ring is full."""
        self.wait(SLOTS - 1)
        shape = (len(frames), *frames[0].shape)
        offset = self._shared % SLOTS * SLOT_BYTES
        np.stack(frames, out=np.ndarray(shape, np.uint8, self._ring, offset))
        self._shared += 1
        self._connection.send(("pixels", (message, shape, offset)))

    def wait(self, unreleased: int = 0) -> None:
        while self._shared - self._released > unreleased:
            self._connection.recv()
            self._released += 1
