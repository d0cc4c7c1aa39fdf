"""Reads the chosen samples of one version by their numbers, for a Dataset, a Mix or a Loader."""

import copy
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import xxhash

from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.reading import ordering, shapes
from clipkiln.reading.evaluation import for_evaluation
from clipkiln.reading.layouts import make_layout
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.ordering import Integers
from clipkiln.reading.places import SamplePlaces
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.splits import ALL, choose_splits, is_held_out
from clipkiln.reading.table import sample_table
from clipkiln.store import tars
from clipkiln.store.holds import Hold
from clipkiln.store.index import Shard, Version
from clipkiln.store.storage import Storage


class SampleReader:
    """`origin` is where the dataset is, and `storage` is the same through this machine's cache."""

    def __init__(
        self,
        origin: Storage,
        storage: Storage,
        version: Version,
        split: str | None,
        where: str | None,
        transform: Callable[[Any], Any] | None,
        normalize: bool,
        training: bool | None,
    ) -> None:
        self.origin, self.storage, self.version = origin, storage, version
        self.hold = Hold(origin, version.folder)
        chosen = choose_splits(version, split, str(storage))
        is_all = split in (None, ALL) and chosen == choose_splits(version, ALL, str(storage))
        self.split = None if is_all else ",".join(chosen)
        """The name of the split that is read; None for all of them."""
        held_out = bool(chosen) and all(map(is_held_out, chosen))
        built_to_evaluate = version.config.get("mode") in ("valid", "test", "infer")
        self.evaluates = (held_out or built_to_evaluate) if training is None else not training
        spec = msgspec.convert(version.read, ReadSpec)
        spec = for_evaluation(spec) if self.evaluates else spec
        self.places = SamplePlaces(storage, version, chosen)
        self.layout = make_layout(spec, normalize, transform, storage, version, self.places)
        self.layout.evaluates = self.evaluates
        self._uint8_layout = copy.copy(self.layout)
        self._uint8_layout.normalizes = False
        self.subset: str | None = None
        """A fingerprint of the samples that `where` chose."""
        self._rows: torch.Tensor | None = None
        starts = self.places.starts
        if where is not None:
            from clipkiln.reading.conditions import matching_samples  # DuckDB is slow to import

            matches = np.zeros(version.samples, bool)
            matches[matching_samples(storage, version, where)] = True
            rows = np.flatnonzero(matches[self.places.in_splits()])
            self._rows, starts = torch.from_numpy(rows), np.searchsorted(rows, starts)
            self.subset = xxhash.xxh3_128_hexdigest(rows.tobytes())
        self.starts = np.unique(starts)
        """The number of the first sample of each shard that has any, and last the total."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __str__(self) -> str:
        return str(self.storage)

    @property
    def readers(self) -> list["SampleReader"]:
        return [self]

    def rows(self, numbers: Integers | Sequence[int]) -> Integers:
        """Maps sample numbers to rows of `places`, which also has those that `where` left out."""
        wanted = np.asarray(numbers, np.int64)
        return wanted if self._rows is None else self._rows.numpy()[wanted]

    def table(self, columns: Collection[str] | None = None) -> pa.Table:
        """Returns a row for each sample, with these columns or all of them."""
        in_splits = np.flatnonzero(self.places.in_splits())
        rows = in_splits if self._rows is None else in_splits[self._rows.numpy()]
        return sample_table(self.storage, self.version, columns).take(rows)

    @functools.cached_property
    def numbered_classes(self) -> set[int]:
        """The ids of the labels that are plain numbers, in any split."""
        labels = sample_table(self.storage, self.version, ["labels"])["labels"]
        names = pc.unique(pc.list_flatten(labels)).to_pylist()
        return {
            int(name) for name in names if name not in self.version.classes and name.isdecimal()
        }

    def in_mix(self) -> "SampleReader":
        """Returns the reader that a Mix uses in place of this one."""
        return self

    def shards(self, numbers: Integers) -> list[Shard]:
        """Returns the shards of these samples, in the order in which they are first needed."""
        found, firsts = np.unique(self.places.shard_numbers(self.rows(numbers)), return_index=True)
        return [self.places.shards[number] for number in found[np.argsort(firsts)]]

    def prefetch(self, numbers: Integers, epoch: int) -> None:
        self.storage.prefetch([shard.url for shard in self.shards(numbers)])

    def shuffled(self, seed: int | None, epoch: int, *draw: int) -> Integers:
        return ordering.epoch_order(self.starts, seed, epoch, *draw)

    def order(self, seed: int | None, epoch: int, buckets: Integers | None, least: int) -> Integers:
        return self.shuffled(seed, epoch)

    def bucket_sizes(self, buckets: Integers | None, least: int) -> Integers:
        return np.array([len(self)]) if buckets is None else ordering.bucket_sizes(buckets)

    def buckets(self, batch_size: int) -> Integers | None:
        """Returns each sample's bucket number, or None if any samples can share a batch."""
        buckets = self.planned_buckets(batch_size)
        if buckets is None or self.layout.augmentation is None:
            return buckets
        return self.tried_buckets(buckets, {})

    def planned_buckets(self, batch_size: int) -> Integers | None:
        """Works the buckets out from the stored shapes, leaving torchvision's transforms aside."""
        if self.layout.pads:
            return None
        self.require_known_lengths(batch_size)
        spec, frames = self.layout.spec, bool(self.version.config["frames"])
        buckets = shapes.find_buckets(self.origin, self.places, spec, frames)
        return buckets if buckets is None or self._rows is None else buckets[self._rows.numpy()]

    def require_known_lengths(self, batch_size: int) -> None:
        if batch_size > 1 and self.version.config["frames"] and not self.layout.pads:
            shapes.require_known_lengths(self.origin, self.layout.spec)

    def tried_buckets(self, planned: Integers, numbers: dict[Hashable, int]) -> Integers:
        """Reads a sample of each bucket, and joins the buckets whose samples can share a batch.

        `numbers` has the number of each kind of batch found so far, and is added to.
        """
        joined = np.zeros(int(planned.max(initial=0)) + 1, np.int32)
        for bucket, first in zip(*np.unique(planned, return_index=True), strict=True):
            joined[bucket] = numbers.setdefault(self.batch_kind(first), len(numbers))
        return joined[planned]

    def batch_kind(self, number: int) -> Hashable:
        (sample,) = self._read(self.origin, self.layout, [number], (0, 0))
        return self.layout.batch_kind(sample)

    def layout_of(self, number: int) -> ClipLayout:
        return self.layout

    def samples(
        self, numbers: Sequence[int], seed: int, epoch: int, normalize: bool = True, repeat: int = 0
    ) -> list[Sample]:
        """Reads samples. Each `repeat` of a sample within one epoch has draws of its own."""
        layout = self.layout if normalize else self._uint8_layout
        seeds = (0, 0) if self.evaluates else (seed % 2**64, epoch)
        return self._read(self.storage, layout, numbers, seeds, repeat)

    def _read(
        self,
        storage: Storage,
        layout: ClipLayout,
        numbers: Sequence[int],
        seeds: tuple[int, int],
        repeat: int = 0,
    ) -> list[Sample]:
        rows = self.rows(numbers).tolist()
        stored = tars.read_samples(storage, [self.places.place(row) for row in rows])
        samples = []
        for row, data in zip(rows, stored, strict=True):
            key, members = tars.key_of(data), tars.unpack_sample(data)
            entropy = [*seeds, xxhash.xxh3_64_intdigest(key.encode())]
            rng = np.random.default_rng([*entropy, repeat] if repeat else entropy)
            try:
                samples.append(layout.sample(row, key, members, rng))
            except BadInput as error:
                source = msgspec.json.decode(members["json"])["source"]
                raise ClipkilnError(
                    f"{self}: the sample {key} from {source} cannot be read as the recipe asks: "
                    f"{error}"
                ) from None
        return samples
