"""What probing finds out about a source."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from clipkiln.geometry import Size

FrameIndices = NDArray[np.int64]

# Matroska rounds times to milliseconds, so moments this near count as the same.
TOLERANCE_SECONDS = 1e-3


@dataclass(frozen=True)
class Timeline:
    """The frames of a source, or of a part of one. A frame's index is its position here."""

    pts_seconds: NDArray[np.float64]
    """When each frame appears, counted from the source's first frame."""
    end_seconds: float
    """When the last frame disappears."""
    keyframes: NDArray[np.bool_]
    size: Size
    """The frames' height and width as displayed: upright, and with square pixels."""
    frame_rate: float
    images: bool = False
    """Whether the frames are separate images."""
    still: bool = False
    cuts: NDArray[np.bool_] | None = None
    """True at each frame that opens a new scene. Only set for samplers with a `cut_threshold`."""
    keeps_tails: bool = False
    """Whether buckets will cut the clips to length, so that a short tail may be of use."""
    transitions: NDArray[np.bool_] | None = None
    """True at each frame of a dissolve, fade or wipe. A cut lies at either end of each."""

    @classmethod
    def of_images(cls, frames: int, frame_rate: float, size: Size) -> "Timeline":
        times = np.arange(frames) / frame_rate
        return cls(times, frames / frame_rate, np.ones(frames, bool), size, frame_rate, images=True)

    def __len__(self) -> int:
        return len(self.pts_seconds)

    @property
    def duration_seconds(self) -> float:
        return self.end_seconds - float(self.pts_seconds[0])

    def shown_at(self, seconds: NDArray[np.float64]) -> FrameIndices:
        """Returns the index of the frame that is on screen at each of these moments."""
        return np.searchsorted(self.pts_seconds, seconds + TOLERANCE_SECONDS, side="right") - 1

    def playing_rate(self, indices: FrameIndices) -> float:
        """Returns the rate at which these frames play in real time."""
        steps, gaps = np.diff(indices), np.diff(self.pts_seconds[indices])
        forward = steps > 0
        if not forward.any():
            return self.frame_rate
        measured = float(forward.sum() / gaps[forward].sum())
        # Times are rounded in some containers, so the declared rate is better where it agrees.
        declared = self.frame_rate / float(steps[forward].mean())
        rate = declared if abs(measured / declared - 1) < 0.02 else measured
        return float(Fraction(rate).limit_denominator(10010)) or rate

    def scenes(self) -> list[FrameIndices]:
        """Splits the frame indices into scenes at the cuts, and leaves out the transitions."""
        frames = np.arange(len(self))
        scenes = [frames] if self.cuts is None else np.split(frames, frames[1:][self.cuts[1:]])
        return [one for one in scenes if self.transitions is None or not self.transitions[one[0]]]

    def select(self, indices: FrameIndices) -> "Timeline":
        """Returns the timeline of only these frames, whose indices must be ascending."""
        following = int(indices[-1]) + 1
        end = self.pts_seconds[following] if following < len(self) else self.end_seconds
        return replace(
            self,
            pts_seconds=self.pts_seconds[indices],
            end_seconds=float(end),
            keyframes=self.keyframes[indices],
            cuts=None if self.cuts is None else self.cuts[indices],
            transitions=None if self.transitions is None else self.transitions[indices],
        )


def forward_runs(indices: FrameIndices) -> list[FrameIndices]:
    """Splits a clip's frames wherever they go back in time, as in a loop."""
    return np.split(indices, np.flatnonzero(np.diff(indices) < 0) + 1)
