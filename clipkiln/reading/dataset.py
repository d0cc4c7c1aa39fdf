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
from clipkiln.reading import labels
from clipkiln.reading.balance import BalancedReader
from clipkiln.reading.reader import SampleReader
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

    @property
    def num_classes(self) -> int:
        """One more than the highest class id, which is the width of a classifier's output."""
        raise NotImplementedError

    def multi_hot(self, ids: torch.Tensor) -> torch.Tensor:
        """Turns a sample's or a batch's `labels` into zeros and ones, one for each class."""
        return labels.multi_hot(ids, self.num_classes)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no sample {index} among {len(self):,}.")
        return self._read(self._sample, operator.index(index) % len(self))

    def _read(self, read: Callable[[int, int, int], dict[str, Any]], index: int) -> dict[str, Any]:
        try:
            return read(index, self._seed, int(self._epoch))
        except tars.DamagedShard as error:
            if torch.utils.data.get_worker_info() is None:
                raise
            # torch rebuilds a worker's error from one string, which DamagedShard does not take.
            raise ClipkilnError(str(error)) from None


class Dataset(Samples):
    """The samples of a dataset, as its recipe reads them. docs/reading.md lists their keys.

    It keeps the version that it opened, whatever is published later. `split` is by default train,
    or the only split; "all" gives every one. Val and test are read without augmentation, unless
    `training` is set. `where` is a condition in SQL's syntax over the columns of `table()`, and
    `balance` names a column whose values are to come equally often. `transform` is a torchvision
    v2 pipeline or any callable, run on uint8 pixels. Without `normalize`, videos stay as it leaves
    them. Random draws depend on `seed`, the epoch and the sample's key alone. A remote dataset's
    shards are kept in `cache_dir`, up to `cache_gb`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        version: int | None = None,
        split: str | None = None,
        *,
        where: str | None = None,
        balance: str | None = None,
        training: bool | None = None,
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
        self._reader = self._unbalanced = SampleReader(
            origin, storage, opened, split, where, transform, normalize, training
        )
        if where is not None and not len(self):
            among = "" if self._reader.split is None else f"the split {self._reader.split} of "
            warnings.warn(f"No sample of {among}{storage} matches {where!r}.", stacklevel=2)
        if balance is not None and len(self):
            self._reader = BalancedReader(self._unbalanced, balance)

    @property
    def version(self) -> int:
        return self._reader.version.version

    @property
    def classes(self) -> dict[str, int]:
        """The id of each class, by its name."""
        return dict(self._reader.version.classes)

    @property
    def num_classes(self) -> int:
        return max([-1, *self.classes.values(), *self._reader.numbered_classes]) + 1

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
            raise KeyError(f"None of these {len(self._keys):,} samples has the key {index!r}.")
        return self._read(self._unbalanced_sample, position)

    def _sample(self, index: int, seed: int, epoch: int) -> dict[str, Any]:
        return self._reader.samples([index], seed, epoch)[0]

    def _unbalanced_sample(self, index: int, seed: int, epoch: int) -> dict[str, Any]:
        return self._unbalanced.samples([index], seed, epoch)[0]

    def table(self) -> pa.Table:
        """Describes the samples without decoding any. Row i is `data[i]`."""
        table = self._unbalanced.table()
        if isinstance(self._reader, BalancedReader):
            return table.take(self._reader.locate(np.arange(len(self)), int(self._epoch))[0])
        return table

    @functools.cached_property
    def _keys(self) -> pa.ChunkedArray:
        return self._unbalanced.table(["key"])["key"].cast(pa.string())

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
        plain.clipkiln_hold = self._reader.hold  # the pipeline may outlive this object
        if self._unbalanced.subset is None:
            return plain
        return plain.select(functools.partial(_is_among, set(self._keys.to_pylist())))

    def _shard_paths(self) -> dict[str, str]:
        reader = self._unbalanced
        shards = reader.shards(reader.starts[:-1])
        return {reader.origin.url(shard.url): shard.url for shard in shards}

    def _open_shards(self, shards: Iterable[dict[str, str]]) -> Iterator[dict[str, Any]]:
        paths = self._shard_paths()
        for shard in shards:
            with self._reader.storage.open(paths[shard["url"]]) as stream:
                yield {"url": files.redact(shard["url"]), "stream": stream}


def _is_among(keys: set[str], sample: dict[str, Any]) -> bool:
    return sample["__key__"] in keys
