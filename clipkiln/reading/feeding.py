"""The two ends of the loader's DataLoader: one says what to read, and the other reads it.

A request carries its seed and epoch, so workers keep no state, however they were started.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch.utils.data

from clipkiln.errors import ClipkilnError
from clipkiln.reading import ordering
from clipkiln.reading.dataset import Dataset
from clipkiln.reading.layouts import mark_padding


class Request(NamedTuple):
    rows: list[int]
    padding: list[bool]
    seed: int
    epoch: int


class Schedule:
    """One rank's requests for the pass that was last started."""

    def __init__(self, data: Dataset, rank: int, world_size: int) -> None:
        self._data, self._rank, self._world_size = data, rank, world_size

    def start(self, steps: ordering.Steps, first: int, seed: int, epoch: int) -> None:
        self._pass = steps, first, seed, epoch

    def __iter__(self) -> Iterator[Request]:
        return self._requests(*self._pass)

    def _requests(
        self, steps: ordering.Steps, first: int, seed: int, epoch: int
    ) -> Iterator[Request]:
        for step in range(first, len(steps)):
            yield Request(*ordering.share(steps[step], self._rank, self._world_size), seed, epoch)


class Fetcher(torch.utils.data.Dataset[Any]):
    def __init__(self, data: Dataset) -> None:
        self._data = data

    def __getitem__(self, request: Request) -> Any:
        """The batch, or our own error: raised in a worker, torch would rebuild it from text."""
        try:
            samples = self._data._load(request.rows, request.seed, request.epoch)
            return mark_padding(self._data.collate(samples), request.padding)
        except ClipkilnError as error:
            return error


def unchanged(batch: Any) -> Any:
    return batch
