"""Compares clips by their stored embeddings."""

import functools

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations.embeddings import Embedder
from clipkiln.errors import UsageError
from clipkiln.models.device import Device
from clipkiln.review.catalog import Catalog, Clip, Mask, Numbers

_BLOCK_CELLS = 1 << 24


class Embeddings:
    """Reads the embeddings when it is made, and loads the model only to embed a text."""

    def __init__(self, catalog: Catalog, model: str) -> None:
        embedder = Embedder(model)  # never with trust_remote_code, which the dataset's maker chose
        vectors = {
            int(number): vector
            for position, record in enumerate(catalog.records)
            if record.clips
            for number, vector in zip(
                catalog.positions(position), embedder.stored(catalog.storage, record), strict=True
            )
            if vector is not None
        }
        if not vectors:
            raise UsageError(f"No clip has an embedding by {model}. Search by words instead.")
        self._catalog, self._numbers = catalog, np.array(sorted(vectors))
        self._vectors = np.stack([vectors[number] for number in self._numbers])
        self.of_text = functools.lru_cache(maxsize=64)(
            lambda text: embedder.model.embed_text(Device("cpu"), text)
        )

    def of_clip(self, clip: Clip) -> NDArray[np.float32]:
        for position in np.flatnonzero(self._numbers == clip.number):
            return np.asarray(self._vectors[position])
        raise UsageError("This clip was left out before it got an embedding. Choose another.")

    def ordered(self, numbers: Numbers, vector: NDArray[np.float32]) -> Numbers:
        """Sorts these clips, the nearest first. Those without an embedding come last."""
        nearness = np.full(len(self._catalog), -np.inf)
        nearness[self._numbers] = self._vectors @ vector
        return numbers[np.argsort(-nearness[numbers], kind="stable")]

    def near_pairs(self, among: Mask, similarity: float) -> list[tuple[int, int]]:
        """Pairs each clip with the nearest of an earlier source, the most alike first."""
        numbers, vectors = (part[among[self._numbers]] for part in (self._numbers, self._vectors))
        sources = self._catalog.table["source"].take(numbers).to_numpy()
        own_start = np.searchsorted(sources, sources)
        found: list[tuple[float, int, int]] = []
        step = max(1, _BLOCK_CELLS // max(1, len(numbers)))
        for start in range(0, len(numbers), step):
            block = slice(start, start + step)
            near = vectors[block] @ vectors[: block.stop].T
            near[np.arange(near.shape[1]) >= own_start[block, None]] = -1
            found += zip(
                -near.max(axis=1), numbers[near.argmax(axis=1)], numbers[block], strict=True
            )
        return [(int(a), int(b)) for distance, a, b in sorted(found) if -distance >= similarity]
