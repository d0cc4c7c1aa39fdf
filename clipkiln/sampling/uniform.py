"""The sampler of video language models."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from clipkiln.util.specs import Count, Fps
from clipkiln.video.timeline import FrameIndices, Timeline


@dataclass(frozen=True)
class Uniform:
    """Takes one clip whose frames are evenly spaced in time, from the first frame to the last."""

    num_frames: Count = 16
    fps: Fps | None = None
    """Takes this many frames for each second instead of `num_frames`, but no more than exist."""
    max_frames: Count | None = None
    """The most frames that `fps` may take."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        count = self.num_frames
        if self.fps is not None:
            count = min(round(timeline.duration_seconds * self.fps), len(timeline))
        count = 1 if timeline.still else max(1, min(count, self.max_frames or count))
        times = timeline.pts_seconds
        shares = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        positions = np.interp(times[0] + shares * (times[-1] - times[0]), times, range(len(times)))
        # The first rounding keeps float error from deciding a position halfway between frames.
        yield positions.round(6).round().astype(np.int64)
