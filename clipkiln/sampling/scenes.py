"""The sampler that keeps each clip within one scene."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from clipkiln.errors import Filtered
from clipkiln.sampling.grids import Tile
from clipkiln.video.timeline import FrameIndices, Timeline


@dataclass(frozen=True)
class Scenes(Tile):
    """Takes back-to-back clips within each scene, so that none holds a cut or a transition."""

    cut_threshold: Annotated[float, Meta(gt=0, le=100)] = 8.0
    """How far a frame's change, in percent of full scale, must stand out from those around it."""

    def tiles(self, timeline: Timeline) -> Iterator[FrameIndices]:
        scenes = timeline.scenes()
        if not scenes:
            raise Filtered("no_clips", "all of it is a dissolve or a fade. Set sampling=tile.")
        longest = timeline.select(max(scenes, key=len))
        if self.short == "drop" and len(longest) < len(timeline):
            scenes = [s for s in scenes if len(self.grid(timeline.select(s))) >= self.num_frames]
            if not scenes:
                raise Filtered("too_short", f"in its longest scene, {self._shortfall(longest)}")
        for scene in scenes:
            yield from (scene[clip] for clip in super().tiles(timeline.select(scene)))
