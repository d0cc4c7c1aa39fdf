"""Samplers that take frames at a fixed step: all of them, tiles, or one window."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.util.specs import Count
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline

Rate = Annotated[float, Meta(gt=0, le=1000)]


@dataclass(frozen=True)
class All:
    """Takes one clip of every `stride`th frame, or of those on screen `fps` times a second."""

    stride: Count = 1
    fps: Rate | None = None

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        yield self.grid(timeline)

    def grid(self, timeline: Timeline, first: int = 0) -> FrameIndices:
        if self.fps is None or timeline.still:
            return np.arange(first, len(timeline), self.stride)
        start = timeline.pts_seconds[first]
        count = math.ceil((timeline.end_seconds - start - 2 * TOLERANCE_SECONDS) * self.fps)
        return timeline.shown_at(start + np.arange(max(count, 1)) / self.fps)


@dataclass(frozen=True)
class Tile(All):
    """Takes back-to-back clips; a tail too short for a clip is left out."""

    num_frames: Count = 16
    short: Literal["drop", "loop", "pad", "keep"] = "drop"

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        grid = self.grid(timeline)
        if len(grid) < self.num_frames:
            yield self.stretched(timeline)
        for start in range(0, len(grid) - self.num_frames + 1, self.num_frames):
            yield grid[start : start + self.num_frames]
        tail = len(grid) % self.num_frames
        if timeline.keeps_tails and self.short == "keep" and 0 < tail < len(grid):
            yield grid[-tail:]

    def stretched(self, timeline: Timeline) -> FrameIndices:
        """Returns the clip that `short` asks for when the timeline has too few frames."""
        if self.short == "keep" or (self.short == "drop" and timeline.still):
            return self.grid(timeline)
        steps = np.arange(self.num_frames)
        if self.short == "drop":
            raise Filtered("too_short", self._shortfall(timeline))
        if self.fps is None:
            steps *= self.stride
            last = len(timeline) - 1
            return steps % len(timeline) if self.short == "loop" else np.minimum(steps, last)
        seconds = steps / self.fps
        if self.short == "loop":
            seconds = (seconds + TOLERANCE_SECONDS) % timeline.duration_seconds
        return timeline.shown_at(timeline.pts_seconds[0] + seconds)

    def _shortfall(self, timeline: Timeline) -> str:
        if self.fps is None:
            need = (self.num_frames - 1) * self.stride + 1
            lower = "sampling.stride" if self.stride > 1 else "sampling.num_frames"
            return (
                f"it has {len(timeline)} frames, but {self.num_frames} frames at stride "
                f"{self.stride} need {need}. Lower {lower}, or set sampling.short=loop."
            )
        return (
            f"it lasts {timeline.duration_seconds:.2f} s, but {self.num_frames} frames at "
            f"{self.fps:g} fps need over {(self.num_frames - 1) / self.fps:.2f} s. "
            "Raise sampling.fps, or set sampling.short=loop."
        )


@dataclass(frozen=True)
class Window(Tile):
    """Takes one clip. `start=keyframe` starts it at a key frame, which is cheapest to decode."""

    start: Literal["random", "center", "first", "keyframe"] = "random"

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        if self.fps is None:
            starts = len(timeline) - (self.num_frames - 1) * self.stride
        else:
            latest = timeline.end_seconds - (self.num_frames - 1) / self.fps
            starts = int(np.searchsorted(timeline.pts_seconds, latest - 2 * TOLERANCE_SECONDS))
        if starts < 1 or timeline.still:
            yield self.stretched(timeline)
            return
        first = 0
        if self.start == "random":
            first = int(rng.integers(starts))
        elif self.start == "center":
            first = (starts - 1) // 2
        elif self.start == "keyframe" and timeline.keyframes[:starts].any():
            first = int(rng.choice(np.flatnonzero(timeline.keyframes[:starts])))
        yield self.grid(timeline, first)[: self.num_frames]
