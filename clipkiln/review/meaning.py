"""Orders clips by how near their stored embeddings are to a text's."""

import functools

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations.embeddings import Embedder
from clipkiln.errors import UsageError
from clipkiln.models.device import Device
from clipkiln.review.catalog import Catalog, Numbers


class MeaningSearch:
    """Reads the embeddings when it is made, and loads the model for its first text."""

    def __init__(self, catalog: Catalog, model: str) -> None:
        embedder = Embedder(model)  # never with trust_remote_code, which the dataset's maker chose
        records = {clip.record.key: clip.record for clip in catalog.clips if clip.record.clips}
        stored = {key: embedder.stored(catalog.storage, one) for key, one in records.items()}
        vectors = {
            number: vector
            for number, clip in enumerate(catalog.clips)
            if clip.record.clips and (vector := stored[clip.record.key][clip.number]) is not None
        }
        if not vectors:
            raise UsageError(f"No clip has an embedding by {model}. Search by words instead.")
        self._numbers, self._vectors = np.array(list(vectors)), np.stack(list(vectors.values()))
        self._count = len(catalog.clips)
        self._embed = functools.lru_cache(maxsize=64)(
            functools.partial(embedder.model.embed_text, Device("cpu"))
        )

    def ordered(self, numbers: Numbers, text: str) -> Numbers:
        """Sorts these clips, the nearest first. Those without an embedding come last."""
        nearness: NDArray[np.float64] = np.full(self._count, -np.inf)
        nearness[self._numbers] = self._vectors @ self._embed(text)
        return numbers[np.argsort(-nearness[numbers], kind="stable")]
