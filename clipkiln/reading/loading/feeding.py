"""The two ends of the loader's DataLoader: one says what to read, and the other reads it.

A request carries its seed and epoch, so workers keep no state, however they were started.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch.utils.data
from torch import Tensor

from clipkiln.errors import ClipkilnError
from clipkiln.reading import ordering
from clipkiln.reading.companions import picture_names
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.mix import MixReader
from clipkiln.reading.reader import SampleReader

_CACHED_VALUES = 1 << 19
"""About as many floats as stay in the processor's cache between two passes over them."""


class BatchOrder(NamedTuple):
    rows: list[int]
    padding: list[bool]
    seed: int
    epoch: int


class Schedule:
    """Tells the DataLoader which batches one rank reads in the pass that was last started."""

    def __init__(self, reader: SampleReader | MixReader) -> None:
        self._reader = reader

    def start(
        self, steps: ordering.Steps, first: int, seed: int, epoch: int, place: tuple[int, int]
    ) -> None:
        """`place` is the rank and the world size."""
        self._pass = steps, first, seed, epoch, place

    def __iter__(self) -> Iterator[BatchOrder]:
        return self._requests(*self._pass)

    def _requests(
        self, steps: ordering.Steps, first: int, seed: int, epoch: int, place: tuple[int, int]
    ) -> Iterator[BatchOrder]:
        shards = sum(len(reader.starts) - 1 for reader in self._reader.readers)
        # A quarter of the shuffle's window: time to fetch the next shards, but not to evict these.
        stride = max(1, len(steps) * ordering.WINDOW_SHARDS // max(4 * shards, 1))
        for step in range(first, len(steps)):
            if (step - first) % stride == 0:
                self._reader.prefetch(steps.between(step, step + 2 * stride), epoch)
            yield BatchOrder(*ordering.share(steps[step], *place), seed, epoch)


class Fetcher(torch.utils.data.Dataset[Any]):
    """Reads whole batches, keeping clips uint8 until they are stacked if that changes no value.

    Floats are four times the size, and each fresh copy of them costs as much as decoding does.
    """

    def __init__(
        self, reader: SampleReader | MixReader, collate_fn: Callable[[list[Sample]], Any] | None
    ) -> None:
        self._reader, self._collate_fn = reader, collate_fn
        late = all(member.layout.can_normalize_late() for member in reader.readers)
        self._late = late and collate_fn is None

    def __getitem__(self, request: BatchOrder) -> Any:
        """Returns a ClipkilnError instead of raising it, since torch would rebuild it from text."""
        try:
            samples = self._reader.samples(
                request.rows, request.seed, request.epoch, normalize=not self._late
            )
        except ClipkilnError as error:
            return error
        if self._collate_fn is not None:
            for sample, padding in zip(samples, request.padding, strict=True):
                sample["padding"] = padding
            return self._collate_fn(samples)
        layout = self._reader.layout_of(request.rows[0])
        batch = layout.collate(samples)
        if self._late and "video" in samples[0]:
            fields = batch if isinstance(batch, dict) else vars(batch)
            for name in picture_names(samples[0]):
                fields[name] = _normalized(layout, fields[name])
        return layout.mark_padding(batch, torch.tensor(request.padding, device="cpu"))


def _normalized(layout: ClipLayout, pixels: Tensor) -> Tensor:
    floats = _new_floats(pixels.shape)
    step = max(1, _CACHED_VALUES // pixels[0, 0].numel())
    for clip, target in zip(pixels, floats, strict=True):
        for part, place in zip(clip.split(step), target.split(step), strict=True):
            place.copy_(layout.normalize_video(part))
    return floats


def _new_floats(shape: torch.Size) -> Tensor:
    if torch.utils.data.get_worker_info() is None:
        return torch.from_numpy(np.empty(shape, np.float32))  # NumPy asks for huge pages
    # In shared memory, as in torch's own collate, so that sending the batch copies nothing.
    memory = torch.UntypedStorage._new_shared(4 * shape.numel())  # type: ignore[no-untyped-call]
    return torch.empty(0, dtype=torch.float32, device="cpu").set_(memory).view(shape)


def unchanged(batch: Any) -> Any:
    return batch
