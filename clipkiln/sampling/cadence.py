"""Tells steady frame rates from variable ones, and lays frames on an even beat."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.timeline import (
    RATE_TOLERANCE,
    TOLERANCE_SECONDS,
    FrameIndices,
    Timeline,
    as_ratio,
    standard_rate,
)

# Wobble, rounding and 3:2 pulldown stay within these multiples of the usual frame's length.
_SHORTEST, _LONGEST = 0.6, 1.6
_STEADY_SHARE, _MOST_BURST_SHARE = 0.75, 0.1


@dataclass(frozen=True)
class Cadence:
    """The rate of a timeline's ordinary frames, apart from held pictures and dropped frames."""

    fps: float
    error: float
    """By what share of it the timestamps' rounding or wobble may have moved `fps`."""
    beats: NDArray[np.float64]
    """How many beats each frame lasts: exactly 1 for an ordinary frame."""

    @classmethod
    def around(cls, usual_seconds: float, timeline: Timeline) -> "Cadence":
        """Measures the rate of the frames that last about `usual_seconds`."""
        lengths = frame_lengths(timeline)
        ordinary = (lengths > _SHORTEST * usual_seconds) & (lengths < _LONGEST * usual_seconds)
        gaps = lengths[:-1][ordinary[:-1]]  # the last frame's length is often a guess
        gaps = gaps if len(gaps) else lengths[ordinary]
        fps, error = len(gaps) / float(gaps.sum()), float(np.ptp(gaps) / gaps.sum()) + 1e-9
        if abs(standard_rate(fps) / fps - 1) <= error:
            fps = standard_rate(fps)
        return cls(as_ratio(fps), error, np.where(ordinary, 1, lengths * fps))

    def matches(self, fps: float) -> bool:
        """Whether the frames can go one for one at this rate."""
        return abs(self.fps / fps - 1) <= RATE_TOLERANCE + self.error

    def is_slower(self, fps: float) -> bool:
        return self.fps < fps and not self.matches(fps)

    def frames(self, first: int = 0) -> FrameIndices:
        """Returns the frame for each beat from `first` on. Only held pictures are repeated."""
        ends = np.cumsum(self.beats[first:]).round()
        return first + np.searchsorted(ends[:-1], np.arange(max(1, ends[-1])), side="right")


def frame_lengths(timeline: Timeline) -> NDArray[np.float64]:
    return np.diff(timeline.pts_seconds, append=timeline.end_seconds)


def usual_length(timeline: Timeline, rank: float = 0.5) -> float:
    """Returns the length of the frame at this rank among all, from 0 for the shortest."""
    lengths = np.sort(frame_lengths(timeline))
    return max(float(lengths[int(rank * (len(lengths) - 1))]), TOLERANCE_SECONDS)


def steady_cadence(timeline: Timeline) -> Cadence | None:
    """Returns the timeline's cadence, or None if its rate varies too much to have one."""
    usual = usual_length(timeline)
    shares = frame_lengths(timeline) / usual
    bursts, holds = np.mean(shares <= _SHORTEST), np.mean(shares >= _LONGEST)
    if timeline.still or bursts > _MOST_BURST_SHARE or 1 - bursts - holds < _STEADY_SHARE:
        return None
    return Cadence.around(usual, timeline)


def split_holds(timeline: Timeline, fps: float) -> tuple[Timeline, FrameIndices]:
    """Divides each held picture into frames no longer than a tick of `fps`.

    Returns the new timeline, and for each of its frames the index of the picture that it shows.
    """
    lengths, usual = frame_lengths(timeline), usual_length(timeline)
    is_held = lengths > _LONGEST * max(usual, 1 / fps)
    step = max(min(usual, 1 / fps), 1 / math.ceil(4 * fps))
    parts = np.where(is_held, np.round(lengths / step), 1).astype(np.int64)
    pictures = np.repeat(np.arange(len(timeline)), parts)
    part = np.arange(len(pictures)) - np.searchsorted(pictures, pictures)
    split = timeline.select(pictures)
    times = split.pts_seconds + part * (lengths / parts)[pictures]
    cuts = None if split.cuts is None else split.cuts & (part == 0)
    return replace(split, pts_seconds=times, cuts=cuts), pictures
