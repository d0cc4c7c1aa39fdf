"""Where a version's samples are in its shards, as flat columns that worker processes share."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import ArrayLike, NDArray

from clipkiln.errors import ClipkilnError
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.store.tables import read_groups


class SamplePlaces:
    """The samples of some splits. Rows are in the order of the shards, and of the bytes in each."""

    def __init__(self, storage: Storage, version: Version, splits: Collection[str]) -> None:
        self._storage, self._folder = storage, version.folder
        self.shards = [shard for shard in version.shardlist if shard.split in splits]
        self.starts = np.cumsum([0, *(shard.nsamples for shard in self.shards)])
        """Each shard's first row, and last of all the number of rows."""
        self._chosen = np.array([shard.split in splits for shard in version.shardlist], bool)
        self._counts = [shard.nsamples for shard in version.shardlist]
        small = all(shard.filesize < 2**31 for shard in self.shards)
        # Tensors, because a spawned worker gets them in shared memory, but arrays as copies.
        self._extents = torch.empty(
            (2, len(self)), dtype=torch.int32 if small else torch.int64, device="cpu"
        )
        self._checksums = torch.empty(len(self), dtype=torch.int64, device="cpu")
        for rows, piece in self.pieces(["offset", "size", "checksum"]):
            self._extents.numpy()[:, rows] = piece["offset"].to_numpy(), piece["size"].to_numpy()
            self._checksums.numpy()[rows] = piece["checksum"].to_numpy().view(np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def in_splits(self) -> NDArray[np.bool_]:
        """Marks these samples among all those of the version."""
        return np.repeat(self._chosen, self._counts)

    def pieces(self, columns: Sequence[str]) -> Iterator[tuple[slice, pa.Table]]:
        """Reads these columns a row group at a time, and yields each with its range of rows."""
        done = 0
        for piece in read_groups(self._storage, self._folder, "samples", [*columns, "shard"]):
            kept = self._chosen[piece["shard"].to_numpy()]
            piece = piece if kept.all() else piece.filter(kept)
            done += len(piece)
            if len(piece) and done <= len(self):
                yield slice(done - len(piece), done), piece
        if done != len(self):
            raise ClipkilnError(
                f"{self._storage}/{self._folder}/samples.parquet lists {done:,} samples, but the "
                f"index has {len(self):,}. Restore it from a copy, or run clipkiln rollback."
            )

    def ranks(self, column: str) -> torch.Tensor:
        """Returns each row's position among the column's sorted, distinct values."""
        chunks = [chunk for _, piece in self.pieces([column]) for chunk in piece[column].chunks]
        ranks = pc.rank(pa.chunked_array(chunks, pa.string()), tiebreaker="dense")
        return torch.from_numpy(ranks.to_numpy().astype(np.int64) - 1)

    def shard_numbers(self, rows: ArrayLike) -> NDArray[Any]:
        return np.asarray(np.searchsorted(self.starts, rows, side="right") - 1)

    def place(self, row: int) -> Place:
        offset, size = self._extents[:, row].tolist()
        checksum = int(self._checksums[row]) % 2**64
        return Place(self.shards[int(self.shard_numbers(row))].url, offset, size, checksum)
