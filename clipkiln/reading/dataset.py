"""Random access to one version of a dataset."""

import operator
import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import torch.utils.data
import xxhash

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.reading import shapes
from clipkiln.reading.layouts import make_layout
from clipkiln.reading.ordering import Rows
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.store import tars
from clipkiln.store.index import open_version
from clipkiln.store.storage import open_storage


class Dataset(torch.utils.data.Dataset[dict[str, Any]]):
    """The samples of a dataset, as its recipe reads them. docs/reading.md lists their keys.

    It keeps the version that it opened, whatever is published later. Without `normalize`,
    videos stay uint8. Random draws depend on `seed`, the epoch and the sample's key alone.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        version: int | None = None,
        split: str | None = None,
        *,
        normalize: bool = True,
        seed: int = 0,
    ) -> None:
        self._storage = open_storage(path)
        self._version = open_version(self._storage, version)
        self._split, self._seed, self._epoch = split, seed, 0
        spec = msgspec.convert(self._version.read, ReadSpec)
        splits = list(self._version.splits)
        if split is not None and split not in splits:
            raise UsageError(
                f"{self._storage} has no split {split!r}. {did_you_mean(split, splits)}"
            )
        beside = spec.options.get("stills_split")  # these join other samples; see the layout
        chosen = [split] if split else [name for name in splits if name != beside] or splits
        self._table = SampleTable(self._storage, self._version, chosen)
        self._layout = make_layout(spec, normalize, self._storage, self._version, self._table)

    @property
    def version(self) -> int:
        return self._version.version

    @property
    def classes(self) -> dict[str, int]:
        """Class ids by name."""
        return dict(self._version.classes)

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = range(len(self))[operator.index(index)]
        return self._load([row], self._seed, self._epoch)[0]

    def _load(self, rows: Sequence[int], seed: int, epoch: int) -> list[dict[str, Any]]:
        places = [self._table.place(row) for row in rows]
        samples = []
        for row, data in zip(rows, tars.read_samples(self._storage, places), strict=True):
            key = tars.key_of(data)
            rng = np.random.default_rng(
                [seed % 2**64, epoch, xxhash.xxh3_64_intdigest(key.encode())]
            )
            samples.append(self._layout.sample(row, key, tars.unpack_sample(data), rng))
        return samples

    def collate(self, samples: Sequence[dict[str, Any]]) -> Any:
        """The recipe's batch. Pass it to a DataLoader as `collate_fn`."""
        return self._layout.collate(samples)

    def _buckets(self, batch_size: int) -> Rows | None:
        """Each sample's bucket number; None if any samples can share a batch."""
        if self._layout.pads or not self._version.config["frames"]:
            return None
        spec = self._layout.spec
        drawn = spec.options.get("sampling", {}) if spec.layout == "vos" else {}
        frames = drawn["num_frames"] if drawn.get("name") == "objects" else None
        return shapes.sort_by_shape(self._table, shapes.shape_after(spec, frames))
