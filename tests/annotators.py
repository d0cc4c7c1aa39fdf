"""A user's own steps, for the tests of annotations."""

from dataclasses import dataclass
from pathlib import Path

import framecode
import numpy as np

from clipkiln.annotations import Score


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
