"""Sorts clips into a few shapes, so that they batch with little cropping and no padding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.geometry import CropStep, Geometry, Kernel, Size
from clipkiln.transforms.base import SizeOption, Transform, at_least, pair
from clipkiln.util.specs import Count, Factor, Offset, Side

# Rounding to the stride gives one aspect slightly different values at each resolution.
_SAME_ASPECT = math.log(1.08)
_SAME_AREA = 1.05
_MOST_ENLARGEMENT = 2


@dataclass(frozen=True)
class Buckets(Transform):
    """Takes the nearest aspect, then the nearest resolution, and crops the centre to fit."""

    size: SizeOption | None = None
    """The largest buckets have the area of this size: by default 256, or the largest of `sizes`."""
    scales: tuple[Factor, ...] = (1.0, 0.75, 0.5)
    """The resolutions, as shares of `size`."""
    aspects: tuple[Factor, ...] = (9 / 16, 3 / 4, 1.0, 4 / 3, 16 / 9)
    """Widths over heights. With none, and no `sizes`, a clip is only cropped to the stride."""
    sizes: tuple[tuple[Side, Side], ...] = ()
    """Every bucket's height and width, instead of `scales` and `aspects`."""
    stride: Side = 16
    frames: tuple[Count, ...] = ()
    """The allowed frame counts; by default, all of the form `frame_stride` * n + `frame_offset`."""
    frame_stride: Count = 1
    """Frame counts are this times a whole number, plus `frame_offset`."""
    upscale: bool = False
    """Takes the size nearest in area, even a larger one. Otherwise a smaller video is filtered."""
    mode: Kernel = "pillow_bilinear"
    frame_offset: Offset = field(default=1, repr=False)
    """What is added to a multiple of `frame_stride`."""

    def __post_init__(self) -> None:
        at_least(1, stride=self.stride, frame_stride=self.frame_stride)
        for name, values in (("scales", self.scales), ("aspects", self.aspects or (1,))):
            if min(values, default=0) <= 0:
                raise ValueError(f"{name} is {values}. Give numbers above 0.")
        for size in self.sizes:
            if any(side < 1 or side % self.stride for side in size):
                raise ValueError(
                    f"the size {list(size)} is no multiple of stride {self.stride}. "
                    "Correct it, or lower the stride."
                )
        for count in self.frames:
            step, offset = self.frame_stride, self.frame_offset
            if count < 1 or (count > 1 and (count - offset) % step):
                lower = max(offset or step, count - (count - offset) % step)
                raise ValueError(
                    f"{count} frames are not of the form {step}n+{offset}. "
                    f"Give {lower} or {lower + step}."
                )
        if self.size is None:
            object.__setattr__(self, "size", max(self.sizes, key=math.prod, default=256))
        super().__post_init__()

    def fit_frames(self, count: int) -> int:
        """How many of a clip's frames to keep. None is ever invented."""
        if count == 1:
            return 1
        step = self.frame_stride
        allowed = self.frames or range(
            self.frame_offset or step, count + step + self.frame_offset, step
        )
        if count < min(allowed):
            raise Filtered(
                "too_short",
                f"its clip has {count} frames, and the shortest bucket has {min(allowed)}. "
                "Add a lower count to transform.frames.",
            )
        return max(fitting for fitting in allowed if fitting <= count)

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        height, width = geometry.size
        if not self.sizes and not self.aspects:
            return self._cropped_to_stride(geometry)
        rows, columns = self._bucket(geometry)
        scale = max(rows / height, columns / width)
        box = round(rows / scale), round(columns / scale)
        cropped = geometry.crop((height - box[0]) // 2, (width - box[1]) // 2, *box)
        return cropped.resize(rows, columns, self.mode)

    def _cropped_to_stride(self, geometry: Geometry) -> Geometry:
        height, width = geometry.size
        rows, columns = height - height % self.stride, width - width % self.stride
        if not rows or not columns:
            raise Filtered("too_small", f"it is {height}x{width}, below the stride {self.stride}.")
        if (rows, columns) == (height, width):
            return geometry
        return geometry.crop((height - rows) // 2, (width - columns) // 2, rows, columns)

    def _bucket(self, geometry: Geometry) -> Size:
        height, width = geometry.size

        def skew(size: Size) -> float:
            return abs(math.log(size[1] / size[0] * height / width))

        families = self._families()
        _, family = min(families, key=lambda one: abs(math.log(one[0] * height / width)))
        fitting = [s for s in family if self.upscale or (s[0] <= height and s[1] <= width)]
        if not fitting:
            rows, columns = min(family)
            if _fitted_before_crop(geometry, rows, columns):
                return rows, columns
            raise Filtered(
                "too_small",
                f"it is {height}x{width}, and the smallest bucket of its aspect is "
                f"{rows}x{columns}. Add a smaller bucket, or set transform.upscale=true.",
            )
        return min(fitting, key=lambda s: (abs(math.log(s[0] * s[1] / height / width)), skew(s)))

    def _families(self) -> list[tuple[float, list[Size]]]:
        """Each aspect, with its buckets."""
        assert self.size is not None
        area = math.prod(pair(self.size))
        if self.sizes:
            scaled = _scaled(self.sizes, area, self.stride)
            return [
                (aspect, [size for a, size in scaled if abs(math.log(a / aspect)) < _SAME_ASPECT])
                for aspect, _ in scaled
            ]
        sides = [math.sqrt(area) * scale for scale in self.scales]
        return [
            (a, [_snapped(side / a**0.5, side * a**0.5, self.stride) for side in sides])
            for a in self.aspects
        ]


def _fitted_before_crop(geometry: Geometry, rows: int, columns: int) -> bool:
    """Whether only a small crop, as of a logo, has made the picture too small for this bucket."""
    (height, width), uncropped = geometry.size, geometry.input_size
    only_crops = all(isinstance(step, CropStep) for step in geometry.steps)
    is_near = max(rows / height, columns / width) <= _MOST_ENLARGEMENT
    return only_crops and is_near and rows <= uncropped[0] and columns <= uncropped[1]


def sizes_up_to(size: Size, sizes: Sequence[Size], stride: int) -> list[Size] | None:
    """A model's `sizes`, changed so that `size` is exactly among the largest.

    If it is one of them, the larger ones are left out. Otherwise all are scaled, and it replaces
    the one that nearly equals it. None if scaling them by area is already as exact as can be.
    """
    if not sizes or any(side % stride for side in size):
        return None
    area = math.prod(size)
    originals = _scaled(sizes, area, stride)
    scaled = [one for _, one in originals]
    if size in sizes or size[::-1] in sizes:
        chosen = [one for one in sizes if math.prod(one) <= area * _SAME_AREA]
    else:
        chosen = [_exact(rounded, aspect, size, stride) for aspect, rounded in originals]
        if chosen != scaled:
            chosen = _without_strays(chosen, area)
    return None if chosen == scaled else chosen


def _exact(rounded: Size, aspect: float, size: Size, stride: int) -> Size:
    """`size`, either way up, if it is within a stride of `rounded` and has about its aspect."""
    for rows, columns in (size, size[::-1]):
        is_alike = abs(math.log(aspect * rows / columns)) < 2 * _SAME_ASPECT
        if is_alike and math.dist((rows, columns), rounded) <= stride:
            return rows, columns
    return rounded


def _without_strays(sizes: list[Size], area: int) -> list[Size]:
    """Leaves out the small sizes that rounding has given an aspect of their own.

    A large video of that aspect would get no larger bucket.
    """
    large = [w / h for h, w in sizes if h * w >= area / 2]
    return [(h, w) for h, w in sizes if any(abs(math.log(a * h / w)) < _SAME_ASPECT for a in large)]


def _scaled(sizes: Sequence[Size], area: int, stride: int) -> list[tuple[float, Size]]:
    """Each size's aspect, and the size once the largest has been scaled to `area`."""
    factor = math.sqrt(area / max(map(math.prod, sizes)))
    return [(w / h, _snapped(h * factor, w * factor, stride)) for h, w in sizes]


def _snapped(height: float, width: float, stride: int) -> Size:
    return max(1, round(height / stride)) * stride, max(1, round(width / stride)) * stride
