"""Several datasets as one, each with a fixed share of every epoch."""

import itertools
import math
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from clipkiln.errors import UsageError
from clipkiln.reading import labels, ordering
from clipkiln.reading.dataset import Dataset, Samples
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.ordering import Integers
from clipkiln.reading.reader import SampleReader


class Mix(Samples):
    """Draws from `datasets` in proportion to `weights`, or by default to their sizes.

    An epoch has `length` samples: by default as many as the datasets have together. A dataset
    that is smaller than its share is repeated with fresh draws. A larger one gives its next
    samples in each epoch, so that all take their turn. However small its share, a dataset gives
    a sample to every epoch. A class has one id throughout, which is in `classes`.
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
        wanted = sum(share > 0 for share in shares)
        total = sum(sizes) if length is None else ordering.whole("length", length, wanted)
        readers = [dataset._reader.in_mix() for dataset in self.datasets]
        for reader, share in zip(readers, shares, strict=True):
            if share and not len(reader):
                raise UsageError(f"{reader} has no samples to mix. Leave it out.")
        for reader, other in itertools.combinations(readers, 2):
            _check_alike(reader, other)
        self._reader = MixReader(readers, total, shares)
        _check_numbered_classes(readers, self.classes)

    @property
    def classes(self) -> dict[str, int]:
        """The id of each class, by its name."""
        return dict(self._reader.classes)

    @property
    def num_classes(self) -> int:
        numbered = (i for reader in self._reader.readers for i in reader.numbered_classes)
        return max([-1, *self.classes.values(), *numbered]) + 1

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


def _check_alike(reader: SampleReader, other: SampleReader) -> None:
    if type(reader.layout) is not type(other.layout):
        raise UsageError(
            f"{reader} and {other} give unlike kinds of batch ({reader.layout.spec.layout} and "
            f"{other.layout.spec.layout}). Build them with one recipe."
        )


def _check_numbered_classes(readers: list[SampleReader], classes: dict[str, int]) -> None:
    """Refuses a label that is a plain number if another dataset has a name with that id."""
    names = {class_id: name for name, class_id in classes.items()}
    for reader in readers:
        if foreign := names.keys() - reader.version.classes.values():
            for number in sorted(foreign & reader.numbered_classes):
                raise UsageError(
                    f"{reader} has the label {number}, and in this mix that is the id of "
                    f"{names[number]!r}. Say what its numbers mean: build it with classes=, "
                    "which takes a class list or another dataset."
                )


class MixReader:
    """The SampleReader of a mix. An epoch has `total` samples, which `weights` share out.

    Each repeat of a sample has a number of its own: a reader's numbers run through its samples
    as many times as an epoch can need, and those of the next reader follow. `least` is the fewest
    samples that an epoch takes of a reader, and of each of its shapes.
    """

    def __init__(self, readers: list[SampleReader], total: int, weights: Sequence[float]) -> None:
        self.readers, self._total, self._weights = readers, total, weights
        self.evaluates = all(reader.evaluates for reader in readers)
        self.subset = ",".join(map(str, self._counts_with(0)))
        self._counts = self._counts_with(1)
        self.classes = labels.joined_classes([reader.version.classes for reader in readers])
        self._new_ids = [
            {own: self.classes[name] for name, own in classes.items() if own != self.classes[name]}
            for classes in (reader.version.classes for reader in readers)
        ]
        most = map(max, self._counts, self._counts_with(0))
        # Rounding a bucket's share up can give its samples one more turn than the others.
        self._turns = [n // max(len(r), 1) + 2 for r, n in zip(readers, most, strict=True)]
        self._firsts = np.cumsum([0, *map(operator.mul, self._turns, map(len, readers))])

    def __len__(self) -> int:
        return sum(self._counts)

    def __str__(self) -> str:
        return " and ".join(map(str, self.readers))

    def _counts_with(self, least: int) -> list[int]:
        counts: list[int] = ordering.apportion(self._total, self._weights, least).tolist()
        return counts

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
        samples = []
        for member, repeat, own in map(self._locate, numbers):
            (sample,) = self.readers[member].samples([own], seed, epoch, normalize, repeat)
            if self._new_ids[member]:
                labels.renumber(sample, self._new_ids[member])
            samples.append(sample | {"dataset": member})
        return samples

    def prefetch(self, numbers: Integers, epoch: int) -> None:
        for reader, (first, end) in zip(
            self.readers, itertools.pairwise(self._firsts), strict=True
        ):
            if len(own := numbers[(first <= numbers) & (numbers < end)]):
                reader.prefetch((own - first) % len(reader), epoch)

    def buckets(self, batch_size: int) -> Integers:
        kinds: dict[Hashable, int] = {}
        parts = []
        for reader, turns in zip(self.readers, self._turns, strict=True):
            planned = reader.planned_buckets(batch_size)
            planned = np.zeros(len(reader), np.uint8) if planned is None else planned
            parts.append(np.tile(reader.tried_buckets(planned, kinds), turns))
        return np.concatenate(parts).astype(np.min_scalar_type(len(kinds)))

    def bucket_sizes(self, buckets: Integers | None, least: int) -> Integers:
        if buckets is None:
            return np.array([len(self)])
        return ordering.bucket_sizes(buckets[self.order(None, 0, buckets, least)])

    def order(self, seed: int | None, epoch: int, buckets: Integers | None, least: int) -> Integers:
        """Lists an epoch's samples. Each bucket has the same number of them in every epoch."""
        parts, counts = [], []
        for member, count in enumerate(self._counts_with(least)):
            reader, first = self.readers[member], int(self._firsts[member])
            size = len(reader)
            own = np.zeros(size, np.uint8) if buckets is None else buckets[first : first + size]
            turns = ordering.turns(own, count, epoch, least)
            counts.append(int(turns.sum()))
            for repeat in range(turns.max(initial=0)):
                rows = reader.shuffled(seed, epoch, member, repeat)
                parts.append(first + repeat * size + rows[turns[rows] > repeat].astype(np.int64))
        order = np.concatenate(parts)
        if seed is not None:  # each dataset keeps its own order, which reads few shards at a time
            members = np.repeat(np.arange(len(self.readers)), counts)
            np.random.default_rng([seed % 2**64, epoch]).shuffle(members)
            order[np.argsort(members, kind="stable")] = order.copy()
        return order
