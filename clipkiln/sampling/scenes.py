"""The sampler that keeps each clip within one scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta
from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.sampling.grids import Tile
from clipkiln.video.timeline import FrameIndices, Timeline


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
