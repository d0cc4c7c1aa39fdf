"""A clip's embedding by an image-text model, and the `caption_match` score that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations import answers
from clipkiln.annotations.base import Annotations, Annotator, OpenDevice, pixels
from clipkiln.models.checkpoints import find
from clipkiln.models.image_text import DualEncoder, Vector
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.util.processes import usable_cores
from clipkiln.util.specs import NameOrPath

CAPTION_MATCH = "caption_match"
_BLACK_LEVEL = 20


@dataclass(frozen=True)
class EmbeddingSettings:
    model: NameOrPath | None = None


class Embedder(Annotator):
    """Embeds a clip as the mean of a few frames' embeddings. All its vectors have length 1."""

    frames = 3

    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        self.model = DualEncoder(find("embedding.model", name), trust_remote_code)
        self.concurrency = usable_cores()
        super().__init__(self.model.identity())

    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> bytes:
        vector = self.model.embed_pictures(device(), _without_bars(pixels(pictures)))
        return vector.astype("<f2").tobytes()

    def apply(self, value: bytes, known: Annotations) -> None:
        known.embedding = value

    def stored(self, storage: Storage, outcome: Outcome) -> list[Vector | None]:
        """Returns each of the record's clips' embedding, or None where the dataset has none."""
        digest = next(iter(outcome.files.values()), "")
        found = answers.load(storage, digest, [self.identity]) if digest else {}
        own = (found.get(self.question(clip.frames, Annotations()) or "") for clip in outcome.clips)
        return [_vector(one.value) if one and not one.reason else None for one in own]


class CaptionMatch(Annotator):
    """The cosine of a clip's embedding and its caption's. A person's caption is not judged."""

    def __init__(self, embedder: Embedder) -> None:
        self._model = embedder.model
        super().__init__(embedder.identity)

    def question(self, frames: str, known: Annotations) -> str | None:
        judged = known.caption and not known.edited
        return fingerprint(self.identity, frames, known.caption) if judged else None

    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> float:
        text = self._model.embed_text(device(), known.caption or "")
        return round(float(text @ _vector(known.embedding)), 4)

    def apply(self, value: float, known: Annotations) -> None:
        known.scores[CAPTION_MATCH] = value


def _vector(stored: bytes) -> Vector:
    return np.frombuffer(stored, "<f2").astype(np.float32)


def _without_bars(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Crops black bars, which would make unrelated clips alike and a letterboxed copy unlike."""
    lit = frames.max(axis=(0, 3)) > _BLACK_LEVEL
    rows, columns = (np.flatnonzero(lit.mean(axis=axis) > 0.05) for axis in (1, 0))
    if min(len(rows) / lit.shape[0], len(columns) / lit.shape[1]) < 0.25:
        return frames  # a dark scene
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
