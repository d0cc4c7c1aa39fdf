"""The two ends of the loader's DataLoader: one says what to read, and the other reads it.

A request carries its seed and epoch, so workers keep no state, however they were started.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch.utils.data
from torch import Tensor

from clipkiln.errors import ClipkilnError
from clipkiln.reading import ordering
from clipkiln.reading.dataset import Dataset

_CACHED_VALUES = 1 << 19
"""About as many floats as stay in the processor's cache between two passes over them."""


class BatchOrder(NamedTuple):
    rows: list[int]
    padding: list[bool]
    seed: int
    epoch: int


class Schedule:
    """Tells the DataLoader which batches one rank reads in the pass that was last started."""

    def __init__(self, data: Dataset, rank: int, world_size: int) -> None:
        self._data, self._rank, self._world_size = data, rank, world_size

    def start(self, steps: ordering.Steps, first: int, seed: int, epoch: int) -> None:
        self._pass = steps, first, seed, epoch

    def __iter__(self) -> Iterator[BatchOrder]:
        return self._requests(*self._pass)

    def _requests(
        self, steps: ordering.Steps, first: int, seed: int, epoch: int
    ) -> Iterator[BatchOrder]:
        table = self._data._table
        # A quarter of the shuffle's window: time to fetch the next shards, but not to evict these.
        window = len(table) * ordering.WINDOW_SHARDS // max(len(table.shards), 1)
        stride = max(1, window * len(steps) // max(4 * len(table), 1))
        for step in range(first, len(steps)):
            if (step - first) % stride == 0:
                self._prefetch(steps.between(step, step + 2 * stride))
            yield BatchOrder(
                *ordering.share(steps[step], self._rank, self._world_size), seed, epoch
            )

    def _prefetch(self, rows: ordering.Integers) -> None:
        table = self._data._table
        shards, firsts = np.unique(table.shard_numbers(rows), return_index=True)
        self._data._storage.prefetch([table.shards[n].url for n in shards[np.argsort(firsts)]])


class Fetcher(torch.utils.data.Dataset[Any]):
    """Reads whole batches, keeping clips uint8 until they are stacked if that changes no value.

    Floats are four times the size, and each fresh copy of them costs as much as decoding does.
    """

    def __init__(self, data: Dataset) -> None:
        self._late = data._layout.can_normalize_late()
        self._data = copy.copy(data)
        if self._late:
            self._data._layout = copy.copy(data._layout)
            self._data._layout.normalizes = False

    def __getitem__(self, request: BatchOrder) -> Any:
        """Returns a ClipkilnError instead of raising it, since torch would rebuild it from text."""
        try:
            samples = self._data._load(request.rows, request.seed, request.epoch)
        except ClipkilnError as error:
            return error
        batch = self._data._layout.collate(samples)
        if self._late and "video" in samples[0]:
            fields = batch if isinstance(batch, dict) else vars(batch)
            fields["video"] = self._floats(fields["video"])
        return self._data._layout.mark_padding(batch, torch.tensor(request.padding, device="cpu"))

    def _floats(self, pixels: Tensor) -> Tensor:
        floats = _new_floats(pixels.shape)
        step = max(1, _CACHED_VALUES // pixels[0, 0].numel())
        for clip, target in zip(pixels, floats, strict=True):
            for part, place in zip(clip.split(step), target.split(step), strict=True):
                place.copy_(self._data._layout.normalize_video(part))
        return floats


def _new_floats(shape: torch.Size) -> Tensor:
    if torch.utils.data.get_worker_info() is None:
        return torch.from_numpy(np.empty(shape, np.float32))  # NumPy asks for huge pages
    # In shared memory, as in torch's own collate, so that sending the batch copies nothing.
    memory = torch.UntypedStorage._new_shared(4 * shape.numel())  # type: ignore[no-untyped-call]
    return torch.empty(0, dtype=torch.float32, device="cpu").set_(memory).view(shape)


def unchanged(batch: Any) -> Any:
    return batch
