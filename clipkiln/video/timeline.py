"""What probing finds out about a source."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from clipkiln.geometry import Size

FrameIndices = NDArray[np.int64]

# Matroska rounds times to milliseconds, so moments this near count as the same.
TOLERANCE_SECONDS = 1e-3
RATE_TOLERANCE = 0.002
"""Frame rates that differ by no more than this share, as 23.976 and 24 do, count as one."""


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
    sizes: NDArray[np.int64] | None = None
    """Each frame's displayed size, if the aspect changes midway. `size` is the first frame's."""

    @classmethod
    def of_images(cls, frames: int, frame_rate: float, size: Size) -> "Timeline":
        times = np.arange(frames) / frame_rate
        return cls(times, frames / frame_rate, np.ones(frames, bool), size, frame_rate, images=True)

    def __len__(self) -> int:
        return len(self.pts_seconds)

    @property
    def duration_seconds(self) -> float:
        return self.end_seconds - float(self.pts_seconds[0])

    def size_at(self, index: int) -> Size:
        return self.size if self.sizes is None else tuple(self.sizes[index].tolist())

    def shapes(self) -> list[FrameIndices]:
        """Splits the frame indices wherever the aspect changes."""
        frames = np.arange(len(self))
        if self.sizes is None:
            return [frames]
        return np.split(frames, frames[1:][np.diff(self.sizes, axis=0).any(axis=1)])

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
        step, seconds = float(steps[forward].mean()), float(gaps[forward].sum())
        rate = measured
        if abs(measured * step / self.frame_rate - 1) < 0.02:
            # Times are rounded or wobble, so a rate that explains them beats the measured one.
            wobble = np.abs(np.cumsum(gaps[forward] - 1 / measured)).max()
            slack = (1.01 * TOLERANCE_SECONDS + 2 * wobble) / seconds
            candidates = (self.frame_rate / step, standard_rate(measured * step) / step, measured)
            rate = next(fps for fps in candidates if abs(measured / fps - 1) <= slack)
        return as_ratio(rate)

    def scenes(self) -> list[FrameIndices]:
        """Splits the frame indices into scenes at the cuts, and leaves out the transitions."""
        frames = np.arange(len(self))
        scenes = [frames] if self.cuts is None else np.split(frames, frames[1:][self.cuts[1:]])
        return [s for s in scenes if self.transitions is None or not self.transitions[s[0]]]

    def select(self, indices: FrameIndices) -> "Timeline":
        """Returns the timeline of only these frames, whose indices must be ascending."""
        following = int(indices[-1]) + 1
        end = self.pts_seconds[following] if following < len(self) else self.end_seconds
        return replace(
            self,
            pts_seconds=self.pts_seconds[indices],
            end_seconds=float(end),
            keyframes=self.keyframes[indices],
            size=self.size_at(indices[0]),
            sizes=None if self.sizes is None else self.sizes[indices],
            cuts=None if self.cuts is None else self.cuts[indices],
            transitions=None if self.transitions is None else self.transitions[indices],
        )


def standard_rate(fps: float) -> float:
    """Returns the nearest rate that is a whole number or its NTSC twin, as 30 and 29.97 are."""
    whole = max(1, round(fps))
    return min(whole, whole / 1.001, key=lambda rate: abs(rate - fps))


def as_ratio(fps: float) -> float:
    """Rounds a rate to the ratio that an MP4 will state."""
    return float(Fraction(fps).limit_denominator(10010)) or fps


def forward_runs(indices: FrameIndices) -> list[FrameIndices]:
    """Splits a clip's frames wherever they go back in time, as in a loop."""
    return np.split(indices, np.flatnonzero(np.diff(indices) < 0) + 1)
