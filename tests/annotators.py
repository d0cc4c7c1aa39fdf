"""A user's own steps, for the tests of annotations."""

from dataclasses import dataclass
from pathlib import Path

import framecode
import numpy as np

from clipkiln.annotations import Annotator, Score


@dataclass
class ShownId(Score):
    """Scores a clip by the number that its middle frame shows, and logs each call."""

    log: str
    name = "shown"
    frames = 1

    def load(self, device):
        self._note(f"load {device}")

    def score(self, frames):
        self._note(shown := framecode.read_index(frames[0]))
        return shown

    def _note(self, line):
        with open(self.log, "a") as file:
            print(line, file=file)


@dataclass
class Overwriting:
    path: str

    def sample(self, timeline, rng):
        with Path(self.path).open("ab") as file:
            file.write(bytes(8))
        yield np.arange(4)


@dataclass
class Peak(Annotator):
    reads = ("audio",)

    def annotate(self, clip):
        peak = float(abs(clip.audio).max())
        seconds = clip.audio.shape[1] / clip.sample_rate
        return {"peak": peak, "level": "loud" if peak > 0.5 else "quiet", "heard": seconds}


@dataclass
class Redness(Annotator):
    """Logs each call, and says how much of the picture is red, and on which side."""

    log: str
    reads = ("frames", "caption")

    def annotate(self, clip):
        with open(self.log, "a") as file:
            print(clip.caption, file=file)
        red = clip.frames[..., 0] > 128
        return {
            "red": red.mean(),
            "red_left": red[..., 0].all(),
            "words": len(clip.caption.split()),
        }
