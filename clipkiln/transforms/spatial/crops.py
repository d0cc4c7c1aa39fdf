"""Transforms that pick or mirror pixels without resampling them."""

from dataclasses import dataclass

from numpy.random import Generator

from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry, Size
from clipkiln.transforms.base import SizeOption, Transform, at_least, pair
from clipkiln.util.specs import Offset, Share, Side


def center_crop(geometry: Geometry, size: Size) -> Geometry:
    rows, columns = margin(geometry, size)
    return geometry.crop(round(rows / 2), round(columns / 2), *size)


def random_crop(geometry: Geometry, size: Size, rng: Generator) -> Geometry:
    rows, columns = margin(geometry, size)
    return geometry.crop(int(rng.integers(rows + 1)), int(rng.integers(columns + 1)), *size)


def margin(geometry: Geometry, size: Size) -> Size:
    """Returns how many rows and columns a crop of `size` leaves over."""
    height, width = geometry.size
    if size[0] > height or size[1] > width:
        raise BadInput(
            "too_small",
            f"a {size[0]}x{size[1]} crop does not fit in a {height}x{width} frame. Lower "
            "transform.size, or use a transform that always fits, such as cover.",
        )
    return height - size[0], width - size[1]


@dataclass(frozen=True)
class Identity(Transform):
    """Leaves frames as they are."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry


@dataclass(frozen=True)
class Crop(Transform):
    """Cuts out a box, which must lie inside the frame."""

    top: Offset = 0
    """The box's first row."""
    left: Offset = 0
    """The box's first column."""
    height: Side = 256
    """The box's height."""
    width: Side = 256
    """The box's width."""

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(0, top=self.top, left=self.left)
        at_least(1, height=self.height, width=self.width)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry.crop(self.top, self.left, self.height, self.width)


@dataclass(frozen=True)
class CenterCrop(Transform):
    """Cuts `size` out of the middle, without scaling."""

    size: SizeOption = 256

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return center_crop(geometry, pair(self.size))


@dataclass(frozen=True)
class CenterSquare(Transform):
    """Cuts the largest square out of the middle."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return center_crop(geometry, pair(min(geometry.size)))


@dataclass(frozen=True)
class RandomCrop(Transform):
    """Cuts `size` out at a uniformly drawn place."""

    size: SizeOption = 256

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return random_crop(geometry, pair(self.size), rng)


@dataclass(frozen=True)
class ShiftCrop(Transform):
    """Cuts the largest square out at a uniformly drawn place."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return random_crop(geometry, pair(min(geometry.size)), rng)


@dataclass(frozen=True)
class StrideCrop(Transform):
    """Trims the bottom and the right, so that both sides are multiples of `stride`."""

    stride: Side = 16
    """Heights and widths are multiples of it."""

    def __post_init__(self) -> None:
        at_least(1, stride=self.stride)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        height, width = geometry.size
        if min(height, width) < self.stride:
            raise BadInput(
                "too_small",
                f"a {height}x{width} frame has a side below the stride of {self.stride}. "
                "Raise transform.size, lower transform.stride, or leave out frames this thin.",
            )
        return geometry.crop(0, 0, height - height % self.stride, width - width % self.stride)


@dataclass(frozen=True)
class Flip(Transform):
    """Mirrors left and right."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry.flip()


@dataclass(frozen=True)
class RandomFlip(Transform):
    """Mirrors the whole clip with probability `p`."""

    p: Share = 0.5
    """The chance that a clip is mirrored."""

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p is {self.p!r}. Give a probability from 0 to 1.")

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry.flip() if rng.random() < self.p else geometry
