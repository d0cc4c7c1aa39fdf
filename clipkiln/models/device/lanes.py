"""The threads that run batches on one processor, which is the CPU or a GPU.

On the CPU there is a lane for each core, and torch has one thread in each. A team of threads would
stall whenever a decode worker took one of its cores, and its sums would depend on its size.
A GPU has two, each with its own stream, so that one copies while the other computes.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from clipkiln.errors import BadInput
from clipkiln.models.checkpoints import first_line
from clipkiln.util.processes import usable_cores

# The CPU's allocator, cuBLAS and cuDNN report a lack of memory as a plain RuntimeError.
_NO_MEMORY = (
    *("can't allocate memory", "not enough memory", "out of memory"),
    *("_ALLOC_FAILED", "_ALLOCATION_FAILED"),
    # What torch says when it could allocate the workspace of none of cuDNN's algorithms.
    *("unable to find an engine", "Unable to find a valid cuDNN algorithm"),
)
_GPU_LANES = 2
_AVOIDED_SECONDS = 30  # another program may free the memory


class DoesNotFit(BadInput):
    """A single row needs more memory than a processor has free."""


class _Thread(threading.local):
    processor: torch.device | None = None


this_thread = _Thread()
"""In a lane, its `processor` is the one that the lane runs on."""


class Lanes:
    def __init__(self, processor: torch.device) -> None:
        self._processor, self._is_gpu = processor, processor.type == "cuda"
        cores = usable_cores()
        self._count = _GPU_LANES if self._is_gpu else cores
        self._threads = self._pool(self._count, torch_threads=1)
        # A GPU's second thread uploads the next batch, and then waits for `_turn`.
        self._serial = self._pool(_GPU_LANES if self._is_gpu else 1, max(1, cores // 2))
        self._turn = threading.Lock()
        self._gate, self._free = threading.Lock(), threading.Semaphore(self._count)
        self._limits: dict[object, int] = {}
        self._avoided_until: dict[object, float] = {}
        self._futures: set[Future[Tensor]] = set()

    def _pool(self, size: int, torch_threads: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(size, "clipkiln-device", self._start, (torch_threads,))

    def _start(self, threads: int) -> None:
        torch.get_num_threads()  # torch sets a thread up on first use, which would undo ours
        torch.set_num_threads(threads)
        this_thread.processor = self._processor
        if self._is_gpu:
            torch.cuda.set_device(self._processor)
            torch.cuda.set_stream(torch.cuda.Stream(self._processor))  # type: ignore[no-untyped-call]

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
        """Keeps the lanes idle until the block, and the copies that it started, have ended."""
        with self._holding(self._count):
            yield
            if self._is_gpu:
                torch.cuda.synchronize(self._processor)

    def submit(
        self, function: Callable[..., Tensor], batch: tuple[NDArray[Any], ...], serial: bool
    ) -> Future[Tensor]:
        threads = self._serial if serial else self._threads
        future = threads.submit(self._halving, function, batch, serial)
        self._futures.add(future)
        future.add_done_callback(self._futures.discard)
        return future

    def unfinished(self) -> int:
        """Counts the batches that wait or run. A future's waiters wake before its callbacks run."""
        return sum(not future.done() for future in self._futures.copy())

    def was_full(self, function: Callable[..., Tensor], batch: tuple[NDArray[Any], ...]) -> bool:
        """Whether a row like this batch's has recently not fitted in memory."""
        return time.monotonic() < self._avoided_until.get(_kind(function, batch), 0)

    def _halving(
        self, function: Callable[..., Tensor], batch: tuple[NDArray[Any], ...], serial: bool
    ) -> Tensor:
        kind = _kind(function, batch)
        results = []
        done, total = 0, len(batch[0])
        while done < total:
            size = min(total - done, self._limits.get(kind, total))
            rows = [array[done : done + size] for array in batch]
            result = self._attempt(function, rows, serial, lanes=1)
            if isinstance(result, str) and size > 1:
                self._limits[kind] = min(size // 2, self._limits.get(kind, size))
                continue
            if isinstance(result, str):  # the other lanes may be what fills the memory
                result = self._attempt(function, rows, serial, self._count)
            if isinstance(result, str):
                self._avoided_until[kind] = time.monotonic() + _AVOIDED_SECONDS
                self._limits.pop(kind, None)  # or it would stay at one row once there is room
                raise DoesNotFit(
                    "killed",
                    f"even alone it does not fit in the memory of {self._processor} ({result}). "
                    "Lower transform.size or sampling.num_frames, or choose a smaller dtype.",
                )
            results.append(result)
            done += size
        return results[0] if len(results) == 1 else torch.cat(results)

    def _attempt(
        self, function: Callable[..., Tensor], rows: list[NDArray[Any]], serial: bool, lanes: int
    ) -> Tensor | str:
        """Runs `function` while holding this many lanes. If memory runs out, returns the cause."""
        try:
            with self._holding(lanes), torch.inference_mode():
                return self._run(function, rows, serial)
        except (RuntimeError, MemoryError) as error:
            if not lacks_memory(error):
                raise
            cause = first_line(error).split(". ")[0]
        if self._is_gpu:
            torch.cuda.empty_cache()  # each stream keeps its freed blocks to itself
        return cause

    def _run(
        self, function: Callable[..., Tensor], rows: list[NDArray[Any]], serial: bool
    ) -> Tensor:
        tensors = [torch.from_numpy(array) for array in rows]
        if not self._is_gpu:
            return function(*tensors).cpu()
        tensors = [host.pin_memory().to(self._processor, non_blocking=True) for host in tensors]
        with self._turn if serial else contextlib.nullcontext():
            try:
                return function(*tensors).to("cpu", non_blocking=True)  # into pinned memory
            finally:
                torch.cuda.current_stream().synchronize()

    def close(self) -> None:
        for threads in (self._threads, self._serial):
            threads.shutdown(wait=False, cancel_futures=True)


def _kind(function: Callable[..., Tensor], batch: tuple[NDArray[Any], ...]) -> object:
    """Returns a key that batches share if their rows need about the same memory."""
    plain = function.func if isinstance(function, functools.partial) else function
    return plain, batch[0].shape[1:]


def lacks_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        words in str(error) for words in _NO_MEMORY
    )
