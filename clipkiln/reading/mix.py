"""Several datasets as one, each with a fixed share of every epoch."""

import itertools
import math
import operator
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from clipkiln.errors import UsageError
from clipkiln.reading import ordering
from clipkiln.reading.dataset import Dataset, Samples
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.ordering import Integers
from clipkiln.reading.reader import SampleReader


class Mix(Samples):
    """Draws from `datasets` in proportion to `weights`, or by default to their sizes.

    An epoch has `length` samples: by default as many as the datasets have together. A dataset
    that is smaller than its share is repeated with fresh draws. A larger one gives its next
    samples in each epoch, so that all take their turn.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset],
        weights: Sequence[float] | None = None,
        *,
        length: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        self.datasets = list(datasets)
        if not self.datasets or not all(isinstance(one, Dataset) for one in self.datasets):
            raise TypeError(f"Mix takes a list of clipkiln.Dataset, not {datasets!r}.")
        sizes = [len(one) for one in self.datasets]
        shares = sizes if weights is None else [float(weight) for weight in weights]
        if len(shares) != len(sizes) or min(shares) < 0 or not 0 < sum(shares) < math.inf:
            raise UsageError(
                f"weights is {shares}. Give a number of 0 or more for each of the "
                f"{len(sizes)} datasets, and at least one above 0."
            )
        total = sum(sizes) if length is None else ordering.whole("length", length, 1)
        readers = [one._reader for one in self.datasets]
        self._reader = MixReader(readers, ordering.apportion(total, shares).tolist())
        for reader, share in zip(readers, shares, strict=True):
            if share and not len(reader):
                raise UsageError(f"{reader} has no samples to mix. Leave it out.")
        for one, other in itertools.combinations(readers, 2):
            _check_alike(one, other)

    @property
    def classes(self) -> dict[str, int]:
        """The id of each class, by its name."""
        return {name: i for one in self.datasets for name, i in one.classes.items()}

    def __len__(self) -> int:
        return len(self._reader)

    def _sample(self, index: int, seed: int, epoch: int) -> Sample:
        return self._reader.samples([self._reader.number(index, epoch)], seed, epoch)[0]

    def collate(self, samples: Sequence[Sample]) -> Any:
        """Joins samples into the recipe's batch. Pass it to a DataLoader as `collate_fn`."""
        return self.datasets[samples[0]["dataset"]].collate(samples)

    def normalize(self, video: torch.Tensor) -> torch.Tensor:
        """Maps a uint8 video to the recipes' range, which must be the same for all."""
        if len({one.layout.spec.normalization() for one in self._reader.readers}) > 1:
            raise UsageError("The datasets have unlike ranges. Use each one's own normalize.")
        return self.datasets[0].normalize(video)


def _check_alike(one: SampleReader, other: SampleReader) -> None:
    if type(one.layout) is not type(other.layout):
        raise UsageError(
            f"{one} and {other} give unlike kinds of batch ({one.layout.spec.layout} and "
            f"{other.layout.spec.layout}). Build them with one recipe."
        )
    pairs = one.version.classes.items() | other.version.classes.items()
    if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
        warnings.warn(
            f"{one} and {other} number their classes differently, so their labels cannot be "
            "trained on together. Build both with one classes= file.",
            stacklevel=3,
        )


class MixReader:
    """The SampleReader of a mix. An epoch has `counts[i]` of `readers[i]`.

    Each repeat of a sample has a number of its own: a reader's numbers run through its samples
    as many times as an epoch can need, and those of the next reader follow.
    """

    def __init__(self, readers: list[SampleReader], counts: list[int]) -> None:
        self.readers, self._counts = readers, counts
        self.evaluates = all(reader.evaluates for reader in readers)
        self.subset = ",".join(map(str, counts))
        # Rounding a bucket's share up can give its samples one more turn than the others.
        self._turns = [count // max(len(one), 1) + 2 for one, count in self._members()]
        self._firsts = np.cumsum([0, *map(operator.mul, self._turns, map(len, readers))])

    def __len__(self) -> int:
        return sum(self._counts)

    def __str__(self) -> str:
        return " and ".join(map(str, self.readers))

    def _members(self) -> list[tuple[SampleReader, int]]:
        return list(zip(self.readers, self._counts, strict=True))

    def number(self, index: int, epoch: int) -> int:
        """Returns the number of an epoch's sample at this position."""
        member = int(np.searchsorted(np.cumsum(self._counts), index, side="right"))
        size, count = len(self.readers[member]), self._counts[member]
        repeat, place = divmod(index - sum(self._counts[:member]), size)
        return int(self._firsts[member]) + repeat * size + (epoch * count + place) % size

    def _locate(self, number: int) -> tuple[int, int, int]:
        """Returns a number's reader, its repeat, and the sample's number in that reader."""
        member = int(np.searchsorted(self._firsts, number, side="right")) - 1
        return member, *divmod(number - int(self._firsts[member]), len(self.readers[member]))

    def layout_of(self, number: int) -> ClipLayout:
        return self.readers[self._locate(number)[0]].layout

    def samples(
        self, numbers: Sequence[int], seed: int, epoch: int, normalize: bool = True
    ) -> list[Sample]:
        return [
            self.readers[member].samples([own], seed, epoch, normalize, repeat)[0]
            | {"dataset": member}
            for member, repeat, own in map(self._locate, numbers)
        ]

    def prefetch(self, numbers: Integers) -> None:
        for reader, (first, end) in zip(
            self.readers, itertools.pairwise(self._firsts), strict=True
        ):
            if len(own := numbers[(first <= numbers) & (numbers < end)]):
                reader.prefetch((own - first) % len(reader))

    def buckets(self, batch_size: int) -> Integers:
        kinds: dict[Hashable, int] = {}
        parts = []
        for reader, turns in zip(self.readers, self._turns, strict=True):
            planned = reader.planned_buckets(batch_size)
            planned = np.zeros(len(reader), np.uint8) if planned is None else planned
            parts.append(np.tile(reader.tried_buckets(planned, kinds), turns))
        return np.concatenate(parts).astype(np.min_scalar_type(len(kinds)))

    def bucket_sizes(self, buckets: Integers | None) -> Integers:
        if buckets is None:
            return np.array([len(self)])
        return ordering.bucket_sizes(buckets[self.order(None, 0, buckets)])

    def order(self, seed: int | None, epoch: int, buckets: Integers | None) -> Integers:
        """Lists an epoch's samples. Each bucket has the same number of them in every epoch."""
        parts = []
        for member, (reader, count) in enumerate(self._members()):
            first, size = int(self._firsts[member]), len(reader)
            own = np.zeros(size, np.uint8) if buckets is None else buckets[first : first + size]
            turns = ordering.turns(own, count, epoch)
            for repeat in range(turns.max(initial=0)):
                rows = ordering.epoch_order(reader.starts, seed, epoch, member, repeat)
                parts.append(first + repeat * size + rows[turns[rows] > repeat].astype(np.int64))
        order = np.concatenate(parts)
        if seed is not None:  # each dataset keeps its own order, which reads few shards at a time
            members = np.repeat(np.arange(len(self.readers)), self._counts)
            np.random.default_rng([seed % 2**64, epoch]).shuffle(members)
            order[np.argsort(members, kind="stable")] = order.copy()
        return order
