"""What all annotators share. They are pickled to workers, so they load their models lazily."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from clipkiln.util.hashing import fingerprint

if TYPE_CHECKING:
    from clipkiln.models.device import Device

OpenDevice = Callable[[], "Device"]


class Annotations(msgspec.Struct):
    """What is known about a clip, and what the annotators have yet to be asked."""

    caption: str | None = None
    """The caption before `text.template`: a person's, a model's or the manifest's."""
    edited: bool = False
    """Whether a person wrote the caption."""
    scores: dict[str, float] = {}
    embedding: bytes = b""
    questions: dict[int, str] = {}
    """The questions that have no answer yet, by their annotator's number."""


class Annotator(ABC):
    """A model that is asked about a clip once. It sees whole frames, before any crop or flip."""

    frames = 0
    """How many of the clip's frames it is shown, evenly spread."""
    side = 512
    """The most pixels that those pictures have on their longer side."""
    concurrency = 1
    """How many threads may be inside `answer` at once."""

    def __init__(self, *settings: Any) -> None:
        """`settings` are all that its answers depend on, besides the question."""
        self.identity = fingerprint(type(self).__name__, self.frames, self.side, settings)

    def threads(self, device: OpenDevice) -> int:
        """Returns how many threads to ask it from, once there is a question for it."""
        return self.concurrency

    def question(self, frames: str, known: Annotations) -> str | None:
        """Returns the key of the answer for the clip with this fingerprint of its frames.

        None means that the clip needs no answer.
        """
        return fingerprint(self.identity, frames)

    @abstractmethod
    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> Any:
        """Returns text, a number or bytes to store. `pictures` are JPEGs.

        BadInput fails the clip, and any other exception stops the run.
        """

    @abstractmethod
    def apply(self, value: Any, known: Annotations) -> None:
        """Adds a stored answer to what is known about the clip."""


def pixels(pictures: Sequence[bytes]) -> NDArray[np.uint8]:
    """Decodes JPEGs of one size to RGB, shaped (T, H, W, 3)."""
    return np.stack([simplejpeg.decode_jpeg(picture) for picture in pictures])
