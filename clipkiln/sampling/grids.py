"""Samplers that take frames at a fixed step: all of them, tiles, or one window."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.sampling.cadence import Cadence, steady_cadence
from clipkiln.util.specs import Count, Fps, LargeCount, Offset
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline

T = TypeVar("T")


def unlisted(default: int | str | None) -> Any:
    """Declares a parameter that a config, and so a fingerprint, holds only if it is given."""
    return field(default_factory=lambda: default, kw_only=True)


@dataclass(frozen=True)
class All:
    """Takes one clip of every `stride`th frame, or of those on screen `fps` times a second."""

    stride: Count = 1
    """Takes every nth frame. With `fps` it is ignored."""
    fps: Fps | None = None
    """The clip's frame rate. By default it is that of the source's frames."""
    slower: Literal["drop", "keep", "repeat"] = unlisted("drop")
    """For footage below `fps`: filter it, keep its own rate, or repeat its frames."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        yield self.grid(timeline)

    def rate(self, timeline: Timeline) -> float | None:
        """Returns the rate at which its clips play: `fps`, unless a slower one is kept."""
        cadence = self._one_for_one(timeline)
        return cadence.fps if cadence and self.fps and cadence.is_slower(self.fps) else self.fps

    def _one_for_one(self, timeline: Timeline) -> Cadence | None:
        """Returns the timeline's cadence if its frames are to be taken as they come."""
        if self.fps is None or (cadence := steady_cadence(timeline)) is None:
            return None
        is_kept = self.slower == "keep" and cadence.is_slower(self.fps)
        return cadence if is_kept or cadence.matches(self.fps) else None

    def grid(self, timeline: Timeline, first: int = 0) -> FrameIndices:
        if self.fps is None or timeline.still:
            return np.arange(first, len(timeline), self.stride)
        if cadence := self._one_for_one(timeline):
            return cadence.frames(first)
        start = timeline.pts_seconds[first]
        count = math.ceil((timeline.end_seconds - start - 2 * TOLERANCE_SECONDS) * self.fps)
        return timeline.shown_at(start + np.arange(max(count, 1)) / self.fps)


@dataclass(frozen=True)
class FixedLength(All):
    """The base of the samplers whose clips have `num_frames`, unless `short` says otherwise."""

    num_frames: Count = 16
    """The frames in a clip."""
    short: Literal["drop", "loop", "pad", "keep"] = "drop"
    """For too few frames: filter the clip, loop it, repeat its last frame, or keep it short."""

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
        if cadence := self._one_for_one(timeline):
            return cadence.frames().take(steps, mode="wrap" if self.short == "loop" else "clip")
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
        fps = self.rate(timeline) or self.fps
        return (
            f"it lasts {timeline.duration_seconds:.2f} s, but {self.num_frames} frames at "
            f"{fps:g} fps need over {(self.num_frames - 1) / fps:.2f} s. "
            "Lower sampling.num_frames, or set sampling.short=loop."
        )


@dataclass(frozen=True)
class Tile(FixedLength):
    """Takes clips that follow each other; a tail too short for a clip is left out."""

    overlap: Offset = unlisted(0)  # noqa: RUF009
    """How many of its frames each clip shares with the next."""
    max_clips: LargeCount | None = unlisted(None)  # noqa: RUF009
    """Keeps only so many clips, evenly spread."""

    def __post_init__(self) -> None:
        if self.overlap >= self.num_frames:
            raise ValueError(f"overlap is {self.overlap}. Give less than {self.num_frames} frames")

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        yield from self.evenly_spread(list(self.tiles(timeline)), self.max_clips)

    @staticmethod
    def evenly_spread(clips: list[T], most: int | None) -> list[T]:
        count = min(len(clips), most or len(clips))
        # The middle one of each equal part, since a film begins and ends with its titles.
        return [clips[int((part + 0.5) * len(clips) / count)] for part in range(count)]

    def tiles(self, timeline: Timeline) -> Iterator[FrameIndices]:
        grid = self.grid(timeline)
        if len(grid) < self.num_frames:
            yield self.stretched(timeline)
        starts = range(0, len(grid) - self.num_frames + 1, self.num_frames - self.overlap)
        for start in starts:
            yield grid[start : start + self.num_frames]
        has_tail = starts and starts[-1] + self.num_frames < len(grid)
        if has_tail and timeline.keeps_tails and self.short == "keep":
            yield grid[starts[-1] + starts.step :]


@dataclass(frozen=True)
class Window(FixedLength):
    """Takes one clip. `start=keyframe` starts it at a key frame, which is cheapest to decode."""

    start: Literal["random", "center", "first", "keyframe"] = "random"
    """Where the clip starts. `keyframe` draws among the key frames, which is fastest to decode."""
    num_clips: Count = unlisted(1)  # noqa: RUF009
    """Several clips are spread evenly, as MMAction2 tests, whatever `start` is."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        if self.fps is None:
            starts = len(timeline) - (self.num_frames - 1) * self.stride
        elif cadence := self._one_for_one(timeline):
            beats_left = np.cumsum(cadence.beats[::-1])
            starts = int(np.count_nonzero(beats_left > self.num_frames - 0.499))
        else:
            latest = timeline.end_seconds - (self.num_frames - 1) / self.fps
            starts = int(np.searchsorted(timeline.pts_seconds, latest - 2 * TOLERANCE_SECONDS))
        if starts < 1 or timeline.still:
            yield from [self.stretched(timeline)] * (1 if timeline.still else self.num_clips)
            return
        if self.num_clips > 1:
            numbers = np.arange(self.num_clips)
            firsts = np.round(numbers * ((starts - 1) / (self.num_clips - 1)))
            if self.num_frames == 1:
                part = starts / self.num_clips
                firsts = numbers * part + part / 2
            yield from (self.grid(timeline, int(first))[: self.num_frames] for first in firsts)
            return
        first = 0
        if self.start == "random":
            first = int(rng.integers(starts))
        elif self.start == "center":
            first = (starts - 1) // 2
        elif self.start == "keyframe" and timeline.keyframes[:starts].any():
            first = int(rng.choice(np.flatnonzero(timeline.keyframes[:starts])))
        yield self.grid(timeline, first)[: self.num_frames]
