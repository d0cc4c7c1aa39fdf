"""Transforms that both crop and resize, to end at exactly `size`."""

from dataclasses import dataclass, replace

from numpy.random import Generator

from clipkiln.geometry import Geometry, Kernel, Size
from clipkiln.transforms.base import SizeOption, Transform, at_least, one_side, pair
from clipkiln.transforms.spatial.crops import (
    CenterSquare,
    Crop,
    ShiftCrop,
    center_crop,
    random_crop,
)
from clipkiln.transforms.spatial.resizes import ShortSide, scale
from clipkiln.util.specs import Factor, Offset


@dataclass(frozen=True)
class ResizedCrop(Crop):
    """Cuts out a box and stretches it to `size`."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return super().plan(geometry, rng).resize(*pair(self.size), self.mode)


@dataclass(frozen=True)
class Cover(Transform):
    """Resizes the largest centred box that has the aspect of `size`, so nothing is stretched."""

    size: SizeOption = 256
    """The size to reach, as `[height,width]`. One number is a square."""
    mode: Kernel = "bilinear"
    """The resize kernel, for `engine=torch` and on reading."""

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        (height, width), (rows, columns) = geometry.size, pair(self.size)
        factor = min(height / rows, width / columns)
        box = max(1, round(rows * factor)), max(1, round(columns * factor))
        return center_crop(geometry, box).resize(rows, columns, self.mode)


@dataclass(frozen=True)
class CenterCropResize(Transform):
    """Stretches the largest centred square to `size`."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return CenterSquare().plan(geometry, rng).resize(*pair(self.size), self.mode)


@dataclass(frozen=True)
class ShiftCropResize(Transform):
    """Stretches the largest square, at a uniformly drawn place, to `size`."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return ShiftCrop().plan(geometry, rng).resize(*pair(self.size), self.mode)


@dataclass(frozen=True)
class ScaleCenterCrop(Transform):
    """Scales the short side to the target's height, then crops the middle."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return center_crop(ShortSide(self.size, self.mode).plan(geometry, rng), pair(self.size))


@dataclass(frozen=True)
class SdxlCenterCrop(Transform):
    """Scales to just cover `size` and crops the middle, reporting input size and offsets."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        size = pair(self.size)
        return _report(center_crop(_cover(geometry, size, self.mode), size), geometry.size)


@dataclass(frozen=True)
class SdxlRandomCrop(Transform):
    """Scales to just cover `size` and crops at random, reporting a size and the offsets."""

    size: SizeOption = 256
    sdxl_scaled_size: bool = True
    """As published: where the input exceeds `size` both ways, report the scaled size instead."""
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        size = pair(self.size)
        scaled = _cover(geometry, size, self.mode)
        larger = geometry.size[0] > size[0] and geometry.size[1] > size[1]
        reported = scaled.size if self.sdxl_scaled_size and larger else geometry.size
        return _report(random_crop(scaled, size, rng), reported)


def _cover(geometry: Geometry, size: Size, mode: Kernel) -> Geometry:
    # The extra pixel absorbs the floor.
    height, width = geometry.size
    return scale(geometry, max((size[0] + 1) / height, (size[1] + 1) / width), mode)


def _report(cropped: Geometry, size: Size) -> Geometry:
    offsets = replace(cropped, conditioning=None).crop_top_left
    return replace(cropped, conditioning=(*size, *offsets))


@dataclass(frozen=True)
class InternVideoCrop(Transform):
    """Cuts subtitles off: the middle 220x352 of a frame of at least 320x512, at `size`."""

    size: SizeOption = 256
    mode: Kernel = "bilinear"

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        for axis, least in enumerate((320, 512)):
            if geometry.size[axis] < least:
                geometry = scale(geometry, (least + 1) / geometry.size[axis], self.mode)
        return center_crop(geometry, (220, 352)).resize(*pair(self.size), self.mode)


@dataclass(frozen=True)
class AdmCenterCrop(Transform):
    """ADM's square crop: halve with a box filter while possible, resize, crop the middle."""

    size: SizeOption = 256
    mode: Kernel = "pillow_bicubic"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_side(self.size)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        side = pair(self.size)[0]
        while min(geometry.size) >= 2 * side:
            geometry = geometry.resize(geometry.size[0] // 2, geometry.size[1] // 2, "pillow_box")
        factor = side / min(geometry.size)
        height, width = (round(n * factor) for n in geometry.size)
        geometry = geometry.resize(height, width, self.mode)
        return geometry.crop((height - side) // 2, (width - side) // 2, side, side)


@dataclass(frozen=True)
class MultiScaleCrop(Transform):
    """TSN's augmentation: a box of a drawn shape at a drawn place, stretched to `size`."""

    size: SizeOption = 256
    scales: tuple[Factor, ...] = (1.0, 0.875, 0.75, 0.66)
    """The box's possible sides, as shares of the frame's short side."""
    max_distort: Offset = 1
    """How many places apart in `scales` the box's height and width may be."""
    fix_crop: bool = True
    """Place the box at the corners or the centre, rather than anywhere."""
    more_fix_crop: bool = True
    """Also place the box at the middles of the edges and of the quarters."""
    mode: Kernel = "pillow_bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(0, max_distort=self.max_distort)
        if not self.scales or not all(0 < share <= 1 for share in self.scales):
            raise ValueError(f"scales is {list(self.scales)}. Give numbers above 0 and up to 1.")
        object.__setattr__(self, "scales", tuple(self.scales))

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        shapes = [
            (height, width)
            for i, height in enumerate(self._sides(geometry.size, 0))
            for j, width in enumerate(self._sides(geometry.size, 1))
            if abs(i - j) <= self.max_distort
        ]
        shape = shapes[rng.integers(len(shapes))]
        place = self._fixed_crop if self.fix_crop else random_crop
        return place(geometry, shape, rng).resize(*pair(self.size), self.mode)

    def _sides(self, frame: Size, axis: int) -> list[int]:
        target = pair(self.size)[axis]
        sides = [int(min(frame) * share) for share in self.scales]
        return [target if abs(n - target) <= 2 and target <= frame[axis] else n for n in sides]

    def _fixed_crop(self, geometry: Geometry, shape: Size, rng: Generator) -> Geometry:
        down, across = ((n - side) / 4 for n, side in zip(geometry.size, shape, strict=True))
        # (left, top) in quarters of the margin. Places that coincide stay in, and weigh more.
        corners = {(4, 0): across, (0, 4): down, (4, 4): across and down, (2, 2): across or down}
        places = [(0, 0), *(place for place, margin in corners.items() if margin)]
        if self.more_fix_crop:
            places += [(0, 2), (4, 2), (2, 4), (2, 0), (1, 1), (3, 1), (1, 3), (3, 3)]
        a, b = places[rng.integers(len(places))]
        top, left = round(b * down), round(a * across)
        bottom, right = round(b * down + shape[0]), round(a * across + shape[1])
        return geometry.crop(top, left, bottom - top, right - left)
