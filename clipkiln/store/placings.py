"""Remembers the number that placed each video in a split, by the video's content."""

import io
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clipkiln.errors import ClipkilnError
from clipkiln.store.storage import Storage

PLACINGS = "splits.parquet"
"""It lies beside the index and not under state/, and keeps the videos that have left."""


class Placings:
    """Maps content digests to positions from 0 to 1. It is held in arrays, since it may be long."""

    def __init__(self, contents: NDArray[np.uint64] | None = None, positions: object = ()) -> None:
        """`contents` must be sorted."""
        self._contents = np.zeros(0, np.uint64) if contents is None else contents
        self._positions = np.asarray(positions, np.float64)

    def __len__(self) -> int:
        return len(self._contents)

    def get(self, digest: str) -> float | None:
        content = _number(digest)
        row = self._contents.searchsorted(content)
        is_known = row < len(self) and self._contents[row] == content
        return float(self._positions[row]) if is_known else None

    def adding(self, positions: Mapping[str, float]) -> "Placings":
        """Returns these placings with those of `positions` whose videos are new."""
        new = np.fromiter(map(_number, positions), np.uint64, len(positions))
        contents, first = np.unique(np.concatenate([self._contents, new]), return_index=True)
        return Placings(contents, np.concatenate([self._positions, [*positions.values()]])[first])

    @classmethod
    def read(cls, storage: Storage) -> "Placings | None":
        try:
            data = pa.BufferReader(storage.read(PLACINGS))
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            table = pq.ParquetFile(data, page_checksum_verification=True).read(use_threads=False)
            return cls(table["content"].to_numpy(), table["position"].to_numpy())
        except (OSError, pa.ArrowException, KeyError):
            raise ClipkilnError(
                f"{storage}/{PLACINGS} is damaged. Restore it from a copy, or delete it: videos "
                "that have left the dataset may then come back in another split."
            ) from None

    def write(self, storage: Storage) -> None:
        table, file = (
            pa.table({"content": self._contents, "position": self._positions}),
            io.BytesIO(),
        )
        pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)
        storage.write(PLACINGS, file.getvalue())


def _number(digest: str) -> np.uint64:
    return np.uint64(int(digest[:16], 16))
