"""A user's own score, which `scores=` names with `_target_`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations.base import Annotations, Annotator, OpenDevice, pixels
from clipkiln.errors import BadInput


class Score:
    """Subclass this to give each clip a number. One thread calls it, in the device's process."""

    name: str = ""
    """Its name in samples and in `filter.scores`; by default the class's, in lower case."""
    frames: int = 4
    """How many of the clip's frames `score` gets, evenly spread; fewer if the clip has fewer."""
    side: int = 512
    """The most pixels that they have on their longer side."""

    def load(self, device: str) -> None:
        """Is called once, before the first clip, with a torch device's name. Load a model here."""

    def score(self, frames: NDArray[np.uint8]) -> float:
        """`frames` is RGB, shaped (T, H, W, 3)."""
        raise NotImplementedError(f"{type(self).__name__} must define score(frames)")


class OwnScore(Annotator):
    def __init__(self, score: Score, *settings: Any) -> None:
        self.name = score.name or type(score).__name__.lower()
        self.frames, self.side = score.frames, score.side
        self._score, self._loaded = score, False
        super().__init__(*settings)

    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> float:
        if not self._loaded:
            with device().alone():
                self._score.load(str(device().device))
            self._loaded = True
        value = float(self._score.score(pixels(pictures)))
        if not math.isfinite(value):
            raise BadInput("bad_score", f"its {self.name} is {value}. Make the score finite.")
        return value

    def apply(self, value: float, known: Annotations) -> None:
        known.scores[self.name] = value
