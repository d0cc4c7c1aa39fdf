"""Removal of black borders, which the builder measures before it plans a clip."""

from dataclasses import astuple, dataclass

from numpy.random import Generator

from clipkiln.geometry import Geometry
from clipkiln.transforms.base import Transform


@dataclass(frozen=True)
class RemoveBorders(Transform):
    """Crops letterbox and pillarbox bars. It must be a build's first step."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        box = geometry.picture
        if box is None or (box.height, box.width) == geometry.size:
            return geometry
        return geometry.crop(*astuple(box))
