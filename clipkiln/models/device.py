"""The one owner of the torch device. Threads hand it batches, which run in its lanes.

On the CPU there is a lane for each core, and torch has one thread in each. A team of threads would
stall whenever a decode worker took one of its cores, and its sums would depend on its size.
On CUDA there are two, so that one transfers while the other computes.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clipkiln.errors import BadInput, UsageError
from clipkiln.geometry import Geometry
from clipkiln.transforms.pixels import apply_geometry
from clipkiln.util.processes import usable_cores

# The CPU's allocator, cuBLAS and cuDNN report a lack of memory as a plain RuntimeError.
_NO_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "_ALLOC_FAILED")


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
        self.is_cuda = self.device.type == "cuda"
        cores = usable_cores()
        self._lane_count = 2 if self.is_cuda else cores
        self._callers_threads = torch.get_num_threads()
        self._lanes = ThreadPoolExecutor(self._lane_count, "clipkiln-device", self._start, (1,))
        self._serial = ThreadPoolExecutor(1, "clipkiln-device", self._start, (max(1, cores // 2),))
        self._gate, self._free = threading.Lock(), threading.Semaphore(self._lane_count)
        self._limits: dict[object, int] = {}

    def _start(self, threads: int) -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo ours
        torch.set_num_threads(threads)
        if self.is_cuda:
            torch.cuda.set_stream(torch.cuda.Stream(self.device))  # type: ignore[no-untyped-call]

    @contextlib.contextmanager
    def _holding(self, lanes: int) -> Iterator[None]:
        with self._gate:
            for _ in range(lanes):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(lanes)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps every lane idle. Loading a model changes torch's defaults for all threads."""
        with self._holding(self._lane_count):
            yield
            if self.is_cuda:
                torch.cuda.synchronize(self.device)

    def submit(
        self, function: Callable[..., Tensor], *batch: NDArray[Any], serial: bool = False
    ) -> Future[Tensor]:
        """Runs `function` on the device in inference mode. Rows must not depend on each other.

        Running out of memory halves the batch, now and for later rows of the same shape.
        `serial` calls run one at a time, for models that keep state or need much memory.
        """
        return (self._serial if serial else self._lanes).submit(self._halving, function, batch)

    def _halving(self, function: Callable[..., Tensor], batch: tuple[NDArray[Any], ...]) -> Tensor:
        plain = function.func if isinstance(function, functools.partial) else function
        kind = (plain, batch[0].shape[1:])
        results = []
        done, total = 0, len(batch[0])
        while done < total:
            size = min(total - done, self._limits.get(kind, total))
            rows = [array[done : done + size] for array in batch]
            result = self._attempt(function, rows, lanes=1)
            if result is None and size > 1:
                self._limits[kind] = min(size // 2, self._limits.get(kind, size))
                continue
            if result is None:  # the other lanes may be what fills the memory
                result = self._attempt(function, rows, self._lane_count)
            if result is None:
                raise BadInput(
                    "killed",
                    f"even alone it does not fit in the memory of {self.device}. Lower "
                    "transform.size or sampling.num_frames, or choose a smaller dtype.",
                )
            results.append(result)
            done += size
        return results[0] if len(results) == 1 else torch.cat(results)

    def _attempt(
        self, function: Callable[..., Tensor], rows: list[NDArray[Any]], lanes: int
    ) -> Tensor | None:
        """Runs `function` once while holding this many lanes. Returns None if memory ran out."""
        try:
            with self._holding(lanes), torch.inference_mode():
                return function(*map(self._upload, rows)).cpu()
        except (RuntimeError, MemoryError) as error:
            if not lacks_memory(error):
                raise
        if self.is_cuda:
            torch.cuda.empty_cache()  # each stream keeps its freed blocks to itself
        return None

    def _upload(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if self.is_cuda else tensor).to(self.device, non_blocking=True)

    def transform(self, frames: NDArray[np.uint8], geometry: Geometry) -> NDArray[np.uint8]:
        """Crops, resizes and flips (T, H, W, 3) frames on the device."""
        function = functools.partial(transform_frames, geometry=geometry)
        return self.submit(function, frames).result().numpy()

    def close(self) -> None:
        for lanes in (self._lanes, self._serial):
            lanes.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(self._callers_threads)  # or its new threads would inherit ours


def lacks_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in _NO_MEMORY
    )


def transform_frames(frames: Tensor, geometry: Geometry) -> Tensor:
    return apply_geometry(frames.permute(0, 3, 1, 2), geometry).permute(0, 2, 3, 1).contiguous()
