"""Random access to one version of a dataset."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import torch.utils.data
import xxhash

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError, did_you_mean
from clipkiln.reading import shapes
from clipkiln.reading.layouts import make_layout
from clipkiln.reading.ordering import Integers
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.store import tars
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage
from clipkiln.store.remote.cache import for_reading


class Dataset(torch.utils.data.Dataset[dict[str, Any]]):
    """The samples of a dataset, as its recipe reads them. docs/reading.md lists their keys.

    It keeps the version that it opened, whatever is published later. Without `normalize`,
    videos stay uint8. Random draws depend on `seed`, the epoch and the sample's key alone.
    A remote dataset's shards are kept in `cache_dir`, up to `cache_gb`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        version: int | None = None,
        split: str | None = None,
        *,
        normalize: bool = True,
        seed: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_gb: float | None = None,
    ) -> None:
        self._origin = open_storage(path)
        self._version = open_version(self._origin, version)
        self._storage = for_reading(self._origin, self._version, cache_dir, cache_gb)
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
        """The id of each class, by its name."""
        return dict(self._version.classes)

    @property
    def shard_urls(self) -> list[str]:
        return [self._origin.url(shard.url) for shard in self._table.shards]

    def set_epoch(self, epoch: int) -> None:
        """Chooses the draws of `data[i]`. A Loader has an epoch of its own."""
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> dict[str, Any]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no sample {index} among {len(self):,}.")
        try:
            return self._load([operator.index(index) % len(self)], self._seed, self._epoch)[0]
        except tars.DamagedShard as error:
            if torch.utils.data.get_worker_info() is None:
                raise
            # torch rebuilds a worker's error from one string, which DamagedShard does not take.
            raise ClipkilnError(str(error)) from None

    def collate(self, samples: Sequence[dict[str, Any]]) -> Any:
        """Joins samples into the recipe's batch. Pass it to a DataLoader as `collate_fn`."""
        return self._layout.collate(samples)

    def normalize(self, video: torch.Tensor) -> torch.Tensor:
        """Maps a sample's or a batch's uint8 video to the recipe's range, on its own device."""
        if video.dtype != torch.uint8:
            raise UsageError(
                f"normalize takes uint8 pixels, not {video.dtype}. Open the dataset with "
                "normalize=False, or use its videos as they come."
            )
        return self._layout.normalize_video(video)

    def webdataset(self, **options: Any) -> Any:
        """A `webdataset.WebDataset(shard_urls, **options)`, whose samples are the raw members."""
        import webdataset

        defaults = {"shardshuffle": False, "empty_check": False}
        plain = webdataset.WebDataset(self.shard_urls, **defaults | options)
        if files.is_url(self._origin.root):  # webdataset knows few schemes, and no credentials
            plain.pipeline = [
                self._open_shards if isinstance(stage, webdataset.cache.StreamingOpen) else stage
                for stage in plain.pipeline
            ]
        return plain

    def _open_shards(self, shards: Iterable[dict[str, str]]) -> Iterator[dict[str, Any]]:
        paths = dict(zip(self.shard_urls, (s.url for s in self._table.shards), strict=True))
        for shard in shards:
            with self._storage.open(paths[shard["url"]]) as stream:
                yield {"url": files.redact(shard["url"]), "stream": stream}

    def _load(self, rows: Sequence[int], seed: int, epoch: int) -> list[dict[str, Any]]:
        places = [self._table.place(row) for row in rows]
        samples = []
        for row, data in zip(rows, tars.read_samples(self._storage, places), strict=True):
            key = tars.key_of(data)
            rng = np.random.default_rng(
                [seed % 2**64, epoch, xxhash.xxh3_64_intdigest(key.encode())]
            )
            members = tars.unpack_sample(data)
            try:
                samples.append(self._layout.sample(row, key, members, rng))
            except BadInput as error:
                source = msgspec.json.decode(members["json"])["source"]
                raise ClipkilnError(
                    f"{self._storage}: the sample {key} from {source} cannot be read as the "
                    f"recipe asks: {error}"
                ) from None
        return samples

    def _buckets(self, batch_size: int) -> Integers | None:
        """Returns each sample's bucket number, or None if any samples can share a batch."""
        if self._layout.pads:
            return None
        spec, frames = self._layout.spec, bool(self._version.config["frames"])
        if frames and batch_size > 1:
            shapes.require_known_lengths(self._origin, spec)
        return shapes.find_buckets(self._origin, self._table, spec, frames)
