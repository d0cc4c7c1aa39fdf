"""The one owner of what `device=` names: the CPU, or one or more GPUs. Threads hand it batches."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clipkiln.geometry import Geometry
from clipkiln.models.device.choice import resolve_device
from clipkiln.models.device.lanes import DoesNotFit, Lanes
from clipkiln.transforms.pixels import apply_geometry


class Device:
    def __init__(self, name: str) -> None:
        self.processors = resolve_device(name)
        """The CPU alone, or each GPU in use."""
        self.device = self.processors[0]
        self.is_cuda = self.device.type == "cuda"
        self._callers_threads = torch.get_num_threads()
        self._lanes = [Lanes(processor) for processor in self.processors]
        self._turns = itertools.count()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every lane idle. Loading a model changes torch's defaults for all threads."""
        with contextlib.ExitStack() as stack:
            for lanes in self._lanes:
                stack.enter_context(lanes.alone())
            yield

    def submit(
        self, function: Callable[..., Tensor], *batch: NDArray[Any], serial: bool = False
    ) -> Future[Tensor]:
        """Runs `function` on the least busy processor. Rows must not depend on each other.

        Running out of memory halves the batch, now and for later rows of the same shape. If
        not even one row fits, the batch moves to another processor. Each runs one `serial` call at
        a time, for models that keep state or need much memory.
        """
        turn = next(self._turns) % len(self._lanes)  # equally busy ones take turns
        result: Future[Tensor] = Future()
        result.set_running_or_notify_cancel()
        _Call(function, batch, serial, self._lanes[turn:] + self._lanes[:turn], result).try_next()
        return result

    def transform(self, frames: NDArray[np.uint8], geometry: Geometry) -> NDArray[np.uint8]:
        """Crops, resizes and flips (T, H, W, 3) frames on the device."""
        function = functools.partial(transform_frames, geometry=geometry)
        return self.submit(function, frames).result().numpy()

    def close(self) -> None:
        for lanes in self._lanes:
            lanes.close()
        torch.set_num_threads(self._callers_threads)  # or its new threads would inherit ours


@dataclass
class _Call:
    """A batch that tries one processor after another, until one has the memory for it."""

    function: Callable[..., Tensor]
    batch: tuple[NDArray[Any], ...]
    serial: bool
    untried: list[Lanes]
    result: Future[Tensor]

    def try_next(self) -> None:
        # A full GPU fails at once, and so would always look the least busy.
        lanes = min(
            self.untried,
            key=lambda lanes: (lanes.was_full(self.function, self.batch), lanes.unfinished()),
        )
        self.untried.remove(lanes)
        lanes.submit(self.function, self.batch, self.serial).add_done_callback(self._finish)

    def _finish(self, attempt: Future[Tensor]) -> None:
        try:
            if self.untried and isinstance(attempt.exception(), DoesNotFit):
                self.try_next()
            else:
                self.result.set_result(attempt.result())
        except BaseException as error:  # noqa: BLE001 - the caller gets it from the future
            self.result.set_exception(error)


def transform_frames(frames: Tensor, geometry: Geometry) -> Tensor:
    return apply_geometry(frames.permute(0, 3, 1, 2), geometry).permute(0, 2, 3, 1).contiguous()
