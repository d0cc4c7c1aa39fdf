"""What the fields that run a model share."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.fields.base import Field
from clipkiln.fields.members import Members
from clipkiln.models.base import Model

if TYPE_CHECKING:
    from torch import Tensor

    from clipkiln.models.device import Device

_BATCHES_AHEAD = 2
"""How many batches a sink leaves running on each processor while it gathers the next."""


class ModelField(Field):
    on_device = True
    model: Model

    def identity(self) -> Any:
        return self.model.identity()


class Batches:
    """A sink that runs a model on a clip's frames as they come, and keeps only its output.

    A batch never mixes clips, so that no clip's result depends on which others are built.
    """

    def __init__(
        self, model: Model, device: "Device", size: int, encode: Callable[[NDArray[Any]], Members]
    ) -> None:
        self._model, self._device, self._size, self._encode = model, device, size, encode
        self._frames: list[NDArray[Any]] = []
        self._running: deque[Future[Tensor]] = deque()
        self._results: list[NDArray[Any]] = []

    def add(self, frame: VideoFrame) -> None:
        self.add_row(frame.to_ndarray())

    def add_row(self, pixels: NDArray[Any]) -> None:
        """Adds one input of the model: a frame, or a window of them."""
        self._frames.append(pixels)
        if len(self._frames) == self._size:
            self._flush(_BATCHES_AHEAD * len(self._device.processors))

    def _flush(self, left_running: int) -> None:
        if self._frames:
            self._running.append(self._model.submit(self._device, np.stack(self._frames)))
            self._frames = []
        while len(self._running) > left_running:
            self._results.append(self._running.popleft().result().numpy())

    def finish(self) -> Members:
        self._flush(0)
        return self._encode(np.concatenate(self._results))
