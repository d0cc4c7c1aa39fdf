"""Transforms that resize the whole frame."""

import math
from dataclasses import dataclass

from numpy.random import Generator

from clipkiln.geometry import Geometry, Kernel
from clipkiln.transforms.base import SizeOption, Transform, at_least, one_side, pair
from clipkiln.transforms.spatial.crops import StrideCrop
from clipkiln.util.specs import Factor, Side


def scale(geometry: Geometry, factor: float, mode: Kernel) -> Geometry:
    height, width = (math.floor(side * factor) for side in geometry.size)
    return geometry.resize(height, width, mode, factor)


def scale_side(geometry: Geometry, side: int, target: int, mode: Kernel) -> Geometry:
    """Scales so that `side` becomes `target`, even where the floor would land one short."""
    factor = target / side
    height, width = (target if n == side else math.floor(n * factor) for n in geometry.size)
    return geometry.resize(height, width, mode, factor)


@dataclass(frozen=True)
class Resize(Transform):
    """Stretches the frame to `size`."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry.resize(*pair(self.size), self.mode)


@dataclass(frozen=True)
class Scale(Transform):
    """Multiplies both sides by `factor`, rounding down."""

    factor: Factor = 1.0
    """What both sides are multiplied by."""
    mode: Kernel = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.factor < math.inf:
            raise ValueError(f"factor is {self.factor!r}. Give a finite number above 0.")

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return scale(geometry, self.factor, self.mode)


@dataclass(frozen=True)
class ShortSide(Transform):
    """Scales the short side to `size` (of a pair, to its height)."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return scale_side(geometry, min(geometry.size), pair(self.size)[0], self.mode)


@dataclass(frozen=True)
class ScaleHeight(Transform):
    """Scales the height to that of `size`, keeping the aspect ratio."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return scale_side(geometry, geometry.size[0], pair(self.size)[0], self.mode)


@dataclass(frozen=True)
class ScaleWidth(Transform):
    """Scales the width to that of `size`, keeping the aspect ratio."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return scale_side(geometry, geometry.size[1], pair(self.size)[1], self.mode)


@dataclass(frozen=True)
class LongSide(Transform):
    """Resizes the long side to `size`, then crops from the top left to multiples of `stride`."""

    size: SizeOption = 256
    skip_low_resolution: bool = False
    """Leaves frames whose long side is below `size` as they are."""
    stride: Side = 1
    mode: Kernel = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_side(self.size)
        at_least(1, stride=self.stride)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        target, long = pair(self.size)[0], max(geometry.size)
        if long > target or not self.skip_low_resolution:
            height, width = (side * target // long for side in geometry.size)
            geometry = geometry.resize(height, width, self.mode)
        return StrideCrop(self.stride).plan(geometry, rng) if self.stride > 1 else geometry


@dataclass(frozen=True)
class GroupScale(Transform):
    """The Kinetics reader's resize of the short side to `size`."""

    size: SizeOption = 256
    scale_4x3: bool = True
    """Discard the aspect ratio, as published: the long side becomes 4/3 of the short one."""
    mode: Kernel = "pillow_bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_side(self.size)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        height, width = geometry.size
        short = pair(self.size)[0]
        if min(height, width) == short:
            return geometry
        if self.scale_4x3:
            long = 4 * short // 3
        else:
            long = round(max(height, width) * short / min(height, width))
        if height > width:
            return geometry.resize(long, short, self.mode)
        return geometry.resize(short, long, self.mode)
