"""Removal of black borders."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from clipkiln.geometry import Geometry
from clipkiln.transforms.inspecting import InspectedClips, InspectingCrop

if TYPE_CHECKING:
    from clipkiln.video.analysis.analyst import Analyst


@dataclass(frozen=True)
class RemoveBorders(InspectingCrop):
    """Crops letterbox and pillarbox bars."""

    def inspect(self, analyst: "Analyst", clips: InspectedClips) -> list[Geometry]:
        size = analyst.source.timeline.size
        pictures = analyst.pictures([frames for frames, _ in clips])
        return [
            geometry.within(picture.rescaled(size, geometry.input_size))
            for (_, geometry), picture in zip(clips, pictures, strict=True)
        ]
