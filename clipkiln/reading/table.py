"""A version's sample table, as NumPy columns."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.store.tables import open_table


class SampleTable:
    """The samples of some splits. Rows are in the order of the shards, and of the bytes in each."""

    def __init__(self, storage: Storage, version: Version, splits: Collection[str]) -> None:
        self._storage, self._folder = storage, version.folder
        self.shards = [shard for shard in version.shardlist if shard.split in splits]
        self.starts = np.cumsum([0, *(shard.nsamples for shard in self.shards)])
        """Each shard's first row, and last of all the number of rows."""
        chosen = [shard.split in splits for shard in version.shardlist]
        self._rows = np.repeat(chosen, [shard.nsamples for shard in version.shardlist])
        self._offsets, self._sizes, self._checksums = map(
            self.column, ("offset", "size", "checksum")
        )

    def __len__(self) -> int:
        return int(self.starts[-1])

    def column(self, name: str) -> NDArray[Any]:
        with open_table(self._storage, self._folder, "samples") as table:
            values: NDArray[Any] = table.read([name], use_threads=False)[name].to_numpy()
        return values.compress(self._rows)

    def place(self, row: int) -> Place:
        shard = self.shards[int(np.searchsorted(self.starts, row, side="right")) - 1]
        return Place(
            shard.url, int(self._offsets[row]), int(self._sizes[row]), int(self._checksums[row])
        )
