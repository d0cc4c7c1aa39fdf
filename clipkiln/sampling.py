"""Samplers choose frames. To add one, write a dataclass with `sample` and name it in SAMPLERS."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import numpy as np
from msgspec import Meta
from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.specs import Count, Share
from clipkiln.transforms.temporal import frame_spread, segment_indices, temporal_crop
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline

Rate = Annotated[float, Meta(gt=0, le=1000)]


class Sampler(Protocol):
    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        """Each clip's frames. Raise `Filtered` to say why there is no clip."""


@dataclass(frozen=True)
class All:
    """One clip of every frame, every `stride`th, or those on screen `fps` times a second."""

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
    """Back-to-back clips; a tail too short for a clip is left out."""

    num_frames: Count = 16
    short: Literal["drop", "loop", "pad", "keep"] = "drop"

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        grid = self.grid(timeline)
        if len(grid) < self.num_frames:
            yield self.stretched(timeline)
        for start in range(0, len(grid) - self.num_frames + 1, self.num_frames):
            yield grid[start : start + self.num_frames]

    def stretched(self, timeline: Timeline) -> FrameIndices:
        """The clip of a timeline that is too short for one."""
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
    """One clip. `start=keyframe` draws among the key frames, which are cheapest to decode from."""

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


@dataclass(frozen=True)
class Scenes(Tile):
    """Back-to-back clips within each scene, so that none crosses a hard cut."""

    cut_threshold: Annotated[float, Meta(gt=0, le=100)] = 8.0
    """How far a frame's change, in percent of full scale, must stand out from those around it."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        scenes = timeline.scenes()
        if self.short == "drop" and len(scenes) > 1:
            longest = timeline.select(max(scenes, key=len))
            scenes = [s for s in scenes if len(self.grid(timeline.select(s))) >= self.num_frames]
            if not scenes:
                raise Filtered("too_short", f"in its longest scene, {self._shortfall(longest)}")
        for scene in scenes:
            yield from (scene[clip] for clip in super().sample(timeline.select(scene), rng))


@dataclass(frozen=True)
class Segments:
    """TSN: a few consecutive frames from each of `num_segments` equal parts."""

    num_segments: Count = 8
    segment_length: Count = 1
    start: Literal["random", "center"] = "center"
    mp4_offset: bool = False
    """Start at the centre instead of around it, as Paddle does for videos but not for frames."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        draws = rng if self.start == "random" else None
        shape = (self.num_segments, self.segment_length)
        offset = self.mp4_offset and not timeline.images
        yield np.asarray(segment_indices(len(timeline), *shape, draws, offset))


@dataclass(frozen=True)
class Spread:
    """`num_frames` spread over a random window of `num_frames * stride`; short videos repeat."""

    num_frames: Count = 16
    stride: Count = 1
    skip_last_window: bool = False

    @property
    def frames_from_offset(self) -> int:
        """A record that names its first frame gets this many consecutive ones from there."""
        return self.num_frames

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        length = self.num_frames * self.stride
        begin, end = temporal_crop(len(timeline), length, rng, self.skip_last_window)
        yield np.asarray(frame_spread(begin, end, self.num_frames))


@dataclass(frozen=True)
class Objects:
    """SAM 2's training: every frame is stored, and the reader draws frames and objects."""

    num_frames: Count = 8
    max_num_objects: Count = 3
    reverse_time_prob: Share = 0.0
    short: Literal["drop", "loop", "pad"] = "pad"

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        yield np.arange(len(timeline))


SAMPLERS: dict[str, type[Sampler]] = {
    "window": Window,
    "tile": Tile,
    "scenes": Scenes,
    "all": All,
    "segments": Segments,
    "spread": Spread,
    "objects": Objects,
}
