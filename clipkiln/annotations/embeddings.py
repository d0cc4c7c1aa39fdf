"""A clip's embedding by an image-text model, and the `caption_match` score that it gives."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations.base import Annotator, Clip, Values
from clipkiln.annotations.questions import annotator_identity, question
from clipkiln.models.checkpoints import find
from clipkiln.models.image_text import DualEncoder, Vector
from clipkiln.store import answers, upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.processes import usable_cores
from clipkiln.util.specs import NameOrPath

if TYPE_CHECKING:
    from clipkiln.models.device import Device

CAPTION_MATCH = "caption_match"
USUAL_MODEL = "google/siglip-base-patch16-224"
_BLACK_LEVEL = 20


@dataclass(frozen=True)
class EmbeddingSettings:
    model: NameOrPath | None = None


class Embedder(Annotator):
    """Embeds a clip as the mean of a few frames' embeddings. All its vectors have length 1."""

    frames, columns = 3, ("embedding",)

    def __init__(self, name: str, trust_remote_code: bool = False) -> None:
        self.model = DualEncoder(find("embedding.model", name), trust_remote_code)
        self.concurrency = usable_cores()

    def identity(self) -> Any:
        return [self.model.identity()]

    @functools.cached_property
    def fingerprint(self) -> str:
        return annotator_identity(self, self.identity())

    def annotate(self, clip: Clip) -> Values:
        return {"embedding": self.embed(clip.device(), clip.frames).astype("<f2").tobytes()}

    def embed(self, device: "Device", frames: NDArray[np.uint8]) -> Vector:
        return self.model.embed_pictures(device, _without_bars(frames))

    def stored(self, storage: Storage, outcome: Outcome) -> list[Vector | None]:
        """Returns each of the record's clips' embedding, or None where the dataset has none."""
        digest = next(iter(outcome.files.values()), "")
        known = answers.load(storage, digest, [self.fingerprint]) if digest else answers.Answers()
        found = (known.get(question(self, self.fingerprint, clip)) for clip in outcome.clips)
        return [
            as_vector(upgrade.answer_values(answer.value, self.columns)["embedding"])
            if answer and not answer.reason
            else None
            for answer in found
        ]


class CaptionMatch(Annotator):
    """The cosine of a clip's embedding and its caption's. A person's caption is not judged."""

    reads, columns, concurrency = ("embedding", "caption"), (CAPTION_MATCH,), 1

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def identity(self) -> Any:
        return [self._embedder.fingerprint]

    def skips(self, caption: str, edited: bool) -> bool:
        return edited or not caption

    def annotate(self, clip: Clip) -> Values:
        text = self._embedder.model.embed_text(clip.device(), clip.caption)
        return {CAPTION_MATCH: round(float(text @ as_vector(clip.embedding)), 4)}


def as_vector(stored: bytes) -> Vector:
    return np.frombuffer(stored, "<f2").astype(np.float32)


def _without_bars(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Crops black bars, which would make unrelated clips alike and a letterboxed copy unlike."""
    lit = frames.max(axis=(0, 3)) > _BLACK_LEVEL
    rows, columns = (np.flatnonzero(lit.mean(axis=axis) > 0.05) for axis in (1, 0))
    if min(len(rows) / lit.shape[0], len(columns) / lit.shape[1]) < 0.25:
        return frames  # a dark scene
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
