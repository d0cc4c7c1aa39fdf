"""The one owner of the torch device. Threads hand it batches, and wait for the results."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clipkiln.errors import BadInput, UsageError
from clipkiln.geometry import Geometry
from clipkiln.transforms.pixels import apply_geometry

T = TypeVar("T")


def resolve_device(name: str) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    device = torch.device(("cuda" if count else "cpu") if name == "auto" else name)
    if device.type == "cuda" and (device.index or 0) >= count:
        found = f"only {count} CUDA device(s)" if count else "no CUDA device"
        raise UsageError(f"device={name}, but torch finds {found}. Set device=auto or device=cpu.")
    return device


class Device:
    def __init__(self, name: str) -> None:
        self.device = resolve_device(name)
        self._cuda = self.device.type == "cuda"
        # On CUDA, one lane transfers while the other computes.
        self._lanes = ThreadPoolExecutor(2 if self._cuda else 1, "clipkiln-device")
        self._lane = threading.local()
        self._limits: dict[object, int] = {}

    def run(self, function: Callable[[], T]) -> T:
        """`function()` in a lane, in inference mode. Its result must be on the CPU."""
        return self._lanes.submit(self._in_lane, function).result()

    def _in_lane(self, function: Callable[[], T]) -> T:
        if self._cuda and not hasattr(self._lane, "stream"):
            self._lane.stream = torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]
        stream = torch.cuda.stream(self._lane.stream) if self._cuda else contextlib.nullcontext()
        with stream, torch.inference_mode():
            return function()

    def map(self, function: Callable[..., Tensor], *batch: Tensor, kind: object) -> Tensor:
        """`function` over rows that are independent of each other, from the CPU and back to it.

        Running out of memory halves the batch, for this call and later ones of the same `kind`.
        """
        if self._cuda:
            batch = tuple(tensor.pin_memory() for tensor in batch)
        return self.run(lambda: self._halving(function, batch, kind))

    def _halving(
        self, function: Callable[..., Tensor], batch: tuple[Tensor, ...], kind: object
    ) -> Tensor:
        results = []
        done, total = 0, len(batch[0])
        while done < total:
            size = min(total - done, self._limits.get(kind, total))
            try:
                rows = (t[done : done + size].to(self.device, non_blocking=True) for t in batch)
                results.append(function(*rows).cpu())
                done += size
            except torch.OutOfMemoryError:
                if size == 1:
                    raise BadInput(
                        "killed", f"even alone it does not fit in the memory of {self.device}."
                    ) from None
                self._limits[kind] = size // 2
        return results[0] if len(results) == 1 else torch.cat(results)

    def transform(self, frames: NDArray[np.uint8], geometry: Geometry) -> NDArray[np.uint8]:
        """Both are shaped (T, H, W, 3)."""
        function = functools.partial(transform_frames, geometry=geometry)
        return self.map(function, torch.from_numpy(frames), kind=geometry.input_size).numpy()

    def close(self) -> None:
        self._lanes.shutdown(wait=False, cancel_futures=True)


def transform_frames(frames: Tensor, geometry: Geometry) -> Tensor:
    return apply_geometry(frames.permute(0, 3, 1, 2), geometry).permute(0, 2, 3, 1).contiguous()
