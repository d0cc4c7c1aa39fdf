"""A user's own score, which `scores=` names with `_target_`."""

import copy
import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.annotations.base import Annotations, Annotator, OpenDevice, pixels
from clipkiln.errors import BadInput


class Score:
    """Subclass this to give each clip a number.

    Each GPU in use, or else the CPU, gets a copy, which one thread calls in the device's process.
    """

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
        self._score = score
        self._loaded: dict[int, Score] = {}
        """Each asking thread's own copy, by the thread's id."""
        super().__init__(*settings)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": {}}

    def threads(self, device: OpenDevice) -> int:
        return len(device().processors)

    def answer(self, known: Annotations, pictures: Sequence[bytes], device: OpenDevice) -> float:
        thread = threading.get_ident()
        if thread not in self._loaded:
            with device().alone():  # so also one thread at a time
                score = copy.deepcopy(self._score)
                score.load(str(device().processors[len(self._loaded)]))
                self._loaded[thread] = score
        value = float(self._loaded[thread].score(pixels(pictures)))
        if not math.isfinite(value):
            raise BadInput("bad_score", f"its {self.name} is {value}. Make the score finite.")
        return value

    def apply(self, value: float, known: Annotations) -> None:
        known.scores[self.name] = value
