"""The samplers of the published pipelines that the recipes reproduce."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from clipkiln.sampling.grids import unlisted
from clipkiln.transforms.temporal import frame_spread, segment_indices, temporal_crop
from clipkiln.util.specs import Count, Share
from clipkiln.video.timeline import FrameIndices, Timeline


@dataclass(frozen=True)
class Segments:
    """Takes a few consecutive frames from each of `num_segments` equal parts, as TSN does."""

    num_segments: Count = 8
    """The number of equal parts."""
    segment_length: Count = 1
    """The consecutive frames from each part."""
    start: Literal["random", "center"] = "center"
    """Where in each part its frames start."""
    mp4_offset: bool = False
    """Start at the centre instead of around it, as Paddle does for videos but not for frames."""
    num_clips: Count = unlisted(1)  # noqa: RUF009
    """Several clips are drawn one by one, or with `start=center` spread within the parts."""

    def __post_init__(self) -> None:
        if self.num_segments * self.segment_length > 100_000:
            raise ValueError("num_segments times segment_length may be at most 100,000")

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        draws = rng if self.start == "random" else None
        shape = (self.num_segments, self.segment_length)
        offset = self.mp4_offset and not timeline.images
        if draws is None and self.num_clips > 1:
            centred = np.asarray(segment_indices(len(timeline), *shape, None))
            slack = max(0, len(timeline) // self.num_segments - self.segment_length)
            for clip in range(self.num_clips):
                yield centred - slack // 2 + (slack + 1) * (2 * clip + 1) // (2 * self.num_clips)
            return
        for _ in range(self.num_clips):
            yield np.asarray(segment_indices(len(timeline), *shape, draws, offset))


@dataclass(frozen=True)
class Spread:
    """Spreads `num_frames` over a random window of `num_frames * stride`; short videos repeat."""

    num_frames: Count = 16
    stride: Count = 1
    """The window is this many times as long as the clip."""
    skip_last_window: bool = False
    """Never draws the last window, as published."""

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
    """Stores every frame, so that the reader can draw frames and objects as SAM 2 trains."""

    num_frames: Count = 8
    max_num_objects: Count = 3
    """The most objects in a draw."""
    reverse_time_prob: Share = 0.0
    """The chance that a draw plays backwards."""
    short: Literal["drop", "loop", "pad"] = "pad"
    """For too few annotated frames: filter the video, loop it, or repeat its last frame."""

    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        yield np.arange(len(timeline))
