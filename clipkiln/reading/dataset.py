"""Random access to one version of a dataset."""

import functools
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch.utils.data

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.reading.reader import SampleReader
from clipkiln.reading.table import sample_table
from clipkiln.store import tars
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.remote.cache import for_reading


class Samples(torch.utils.data.Dataset[dict[str, Any]]):
    """What a Dataset and a Mix have in common: indexing, and an epoch that workers follow."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # In shared memory, so that a DataLoader's persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epoch.share_memory_()  # a pickled or deep copy is not shared yet

    def set_epoch(self, epoch: int) -> None:
        """Chooses the draws of `data[i]`. A Loader has an epoch of its own."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        raise NotImplementedError

    def _sample(self, index: int, seed: int, epoch: int) -> dict[str, Any]:
        raise NotImplementedError

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no sample {index} among {len(self):,}.")
        try:
            return self._sample(operator.index(index) % len(self), self._seed, int(self._epoch))
        except tars.DamagedShard as error:
            if torch.utils.data.get_worker_info() is None:
                raise
            # torch rebuilds a worker's error from one string, which DamagedShard does not take.
            raise ClipkilnError(str(error)) from None


class Dataset(Samples):
    """The samples of a dataset, as its recipe reads them. docs/reading.md lists their keys.

    It keeps the version that it opened, whatever is published later. `where` is a condition in
    SQL's syntax over the columns of `table()`. `transform` is a torchvision v2 pipeline or any
    callable, run on uint8 pixels. Without `normalize`, videos stay as it leaves them. Random
    draws depend on `seed`, the epoch and the sample's key alone. A remote dataset's shards are
    kept in `cache_dir`, up to `cache_gb`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        version: int | None = None,
        split: str | None = None,
        *,
        where: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        normalize: bool = True,
        seed: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_gb: float | None = None,
    ) -> None:
        super().__init__(seed)
        origin = open_storage(path)
        opened = open_version(origin, version)
        storage = for_reading(origin, opened, cache_dir, cache_gb)
        self._reader = SampleReader(origin, storage, opened, split, where, transform, normalize)
        if where is not None and not len(self):
            warnings.warn(f"No sample of {storage} matches {where!r}.", stacklevel=2)

    @property
    def version(self) -> int:
        return self._reader.version.version

    @property
    def classes(self) -> dict[str, int]:
        """The id of each class, by its name."""
        return dict(self._reader.version.classes)

    @property
    def shard_urls(self) -> list[str]:
        return list(self._shard_paths())

    def __len__(self) -> int:
        return len(self._reader)

    def __getitem__(self, index: int | str) -> dict[str, Any]:
        """Reads a sample by its position or by its key."""
        if not isinstance(index, str):
            return super().__getitem__(index)
        if (position := pc.index(self._keys, index).as_py()) < 0:
            raise KeyError(f"None of these {len(self):,} samples has the key {index!r}.")
        return super().__getitem__(position)

    def _sample(self, index: int, seed: int, epoch: int) -> dict[str, Any]:
        return self._reader.samples([index], seed, epoch)[0]

    def table(self) -> pa.Table:
        """Describes the samples without decoding any. Row i is `data[i]`."""
        return self._own_rows(sample_table(self._reader.storage, self._reader.version))

    @functools.cached_property
    def _keys(self) -> pa.ChunkedArray:
        table = sample_table(self._reader.storage, self._reader.version, ["key"])
        return self._own_rows(table)["key"].cast(pa.string())

    def _own_rows(self, table: pa.Table) -> pa.Table:
        in_splits = np.flatnonzero(self._reader.places.in_splits())
        return table.take(in_splits[self._reader.rows(np.arange(len(self)))])

    def collate(self, samples: Sequence[dict[str, Any]]) -> Any:
        """Joins samples into the recipe's batch. Pass it to a DataLoader as `collate_fn`."""
        return self._reader.layout.collate(samples)

    def normalize(self, video: torch.Tensor) -> torch.Tensor:
        """Maps a sample's or a batch's uint8 video to the recipe's range, on its own device."""
        if video.dtype != torch.uint8:
            raise UsageError(
                f"normalize takes uint8 pixels, not {video.dtype}. Open the dataset with "
                "normalize=False, or use its videos as they come."
            )
        return self._reader.layout.normalize_video(video)

    def webdataset(self, **options: Any) -> Any:
        """A `webdataset.WebDataset(shard_urls, **options)`, whose samples are the raw members."""
        import webdataset

        defaults = {"shardshuffle": False, "empty_check": False}
        plain = webdataset.WebDataset(self.shard_urls, **defaults | options)
        if files.is_url(self._reader.origin.root):  # webdataset knows no credentials
            plain.pipeline = [
                self._open_shards if isinstance(stage, webdataset.cache.StreamingOpen) else stage
                for stage in plain.pipeline
            ]
        if self._reader.subset is None:
            return plain
        return plain.select(functools.partial(_is_among, set(self._keys.to_pylist())))

    def _shard_paths(self) -> dict[str, str]:
        reader = self._reader
        return {reader.origin.url(one.url): one.url for one in reader.shards(reader.starts[:-1])}

    def _open_shards(self, shards: Iterable[dict[str, str]]) -> Iterator[dict[str, Any]]:
        paths = self._shard_paths()
        for shard in shards:
            with self._reader.storage.open(paths[shard["url"]]) as stream:
                yield {"url": files.redact(shard["url"]), "stream": stream}


def _is_among(keys: set[str], sample: dict[str, Any]) -> bool:
    return sample["__key__"] in keys
