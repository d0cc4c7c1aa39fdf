"""Transforms that give several crops of one clip, for evaluation."""

from abc import abstractmethod
from dataclasses import dataclass

from numpy.random import Generator

from clipkiln.geometry import Geometry
from clipkiln.transforms.base import SizeOption, Transform, pair
from clipkiln.transforms.spatial.crops import margin


class MultiCrop(Transform):
    """A build makes a sample of each view. Anywhere else, one of the views is drawn."""

    @abstractmethod
    def views(self, geometry: Geometry) -> list[Geometry]: ...

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        views = self.views(geometry)
        return views[rng.integers(len(views))]


@dataclass(frozen=True)
class ThreeCrop(MultiCrop):
    """Cuts `size` out of both ends and the middle of the longer margin, as MMAction2 does."""

    size: SizeOption = 256

    def views(self, geometry: Geometry) -> list[Geometry]:
        down, across = (spare // 2 for spare in margin(geometry, pair(self.size)))
        corners = [(down, n * across) if across >= down else (n * down, across) for n in (0, 2, 1)]
        return [geometry.crop(*corner, *pair(self.size)) for corner in corners]


@dataclass(frozen=True)
class TenCrop(MultiCrop):
    """Cuts `size` out of the corners and the middle, each also mirrored, as MMAction2 does."""

    size: SizeOption = 256

    def views(self, geometry: Geometry) -> list[Geometry]:
        down, across = (spare // 4 for spare in margin(geometry, pair(self.size)))
        quarters = [(0, 0), (0, 4), (4, 0), (4, 4), (2, 2)]
        crops = [geometry.crop(a * down, b * across, *pair(self.size)) for a, b in quarters]
        return [view for crop in crops for view in (crop, crop.flip())]
