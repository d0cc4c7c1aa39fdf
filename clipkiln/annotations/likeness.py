"""`like.NAME`: how near each clip is to some words, or to example pictures and videos."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clipkiln.annotations.base import Annotator, Clip, Values
from clipkiln.annotations.embeddings import Embedder, as_vector
from clipkiln.errors import BadInput, UsageError, reading_input
from clipkiln.geometry import Geometry
from clipkiln.manifests import media
from clipkiln.models.checkpoints import weights_digest
from clipkiln.models.image_text import Frames, Vector
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import scale

if TYPE_CHECKING:
    from clipkiln.models.device import Device


class Likeness(Annotator):
    """The cosine of a clip's embedding and that of the nearest text or example."""

    reads, concurrency = ("embedding",), 1

    def __init__(self, embedder: Embedder, name: str, targets: Sequence[str]) -> None:
        self._embedder, self._name, self.columns = embedder, name, (name,)
        self._texts = sorted(target for target in targets if not _is_path(target))
        self._files = [file for each in targets if _is_path(each) for file in self._examples(each)]
        self._vectors: list[Vector] = []
        if self._texts and self._files:
            raise UsageError(
                f"like.{name} has both words ({self._texts[0]!r}) and files, whose scores are on "
                "different scales. Give each a name of its own."
            )

    def _examples(self, path: str) -> list[str]:
        if os.path.isfile(path):
            return [path]
        found = [
            str(file)
            for file in sorted(Path(path).rglob("*"))
            if media.suffix(file.name) in media.MEDIA_SUFFIXES
            and not any(map(media.is_hidden, file.relative_to(path).parts))
        ]
        if not found:
            cause = "holds no picture or video" if os.path.isdir(path) else "does not exist"
            raise UsageError(
                f"like.{self._name}: {path} {cause}. Name files or folders on this machine."
            )
        return found

    def identity(self) -> Any:
        digests = sorted(map(weights_digest, self._files))
        return self._embedder.fingerprint, self._name, self._texts, digests

    def annotate(self, clip: Clip) -> Values:
        self._vectors = self._vectors or self._embed(clip.device())
        nearest = (np.stack(self._vectors) @ as_vector(clip.embedding)).max()
        return {self._name: round(float(nearest), 4)}

    def _embed(self, device: "Device") -> list[Vector]:
        texts = [self._embedder.model.embed_text(device, text) for text in self._texts]
        return texts + [self._embedder.embed(device, self._frames(file)) for file in self._files]

    def _frames(self, path: str) -> Frames:
        """Reads an example as the embedder is shown a clip."""
        count, side = self._embedder.frames, self._embedder.side
        try:
            with reading_input(), open_source(path) as source:
                size, length = source.timeline.size, len(source.timeline)
                factor = min(1, side / max(size))
                height, width = (max(1, round(each * factor)) for each in size)
                geometry = Geometry(size).resize(height, width)
                middles = sorted({(2 * n + 1) * length // (2 * count) for n in range(count)})
                frames = source.frames(middles)
                return np.stack(
                    [scale(f, source.orientation, geometry, "rgb24").to_ndarray() for f in frames]
                )
        except BadInput as error:
            raise UsageError(f"like.{self._name}: {path} is no usable example: {error}") from None


def _is_path(target: str) -> bool:
    """Paths that exist have been made absolute. A mistyped one must not be taken for words."""
    is_rooted = target.startswith((os.sep, "./", "../", "~")) or "://" in target
    has_folder = os.sep in target and " " not in target
    return is_rooted or has_folder or media.suffix(target) in media.MEDIA_SUFFIXES
