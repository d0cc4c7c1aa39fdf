"""Crops, resizes and flips as arithmetic, planned before any pixel is read.

The same plan goes to FFmpeg's scaler, to torch and to masks. Sizes are (height, width).
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from clipkiln.errors import BadInput

if TYPE_CHECKING:
    from torch import Tensor

Size = tuple[int, int]

Kernel = Literal[
    "bilinear",  # torch's, not antialiased
    "bicubic",  # torch's, not antialiased
    "nearest",
    "open_sora",  # torch's bilinear with both corner alignment and antialiasing
    "pillow_bilinear",  # antialiased, like the two below
    "pillow_bicubic",
    "pillow_box",
]


class _Step:
    def __repr__(self) -> str:
        # This text is hashed into stored fingerprints, so it must never change.
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__.removesuffix('Step')}({values})"


@dataclass(frozen=True, repr=False)
class CropStep(_Step):
    top: int
    left: int
    height: int
    width: int

    def rescaled(self, old: Size, new: Size) -> "CropStep":
        """Returns the same part of the picture, for a frame of size `new` instead of `old`."""
        top, height = self.top * new[0] // old[0], max(1, self.height * new[0] // old[0])
        left, width = self.left * new[1] // old[1], max(1, self.width * new[1] // old[1])
        return CropStep(top, left, height, width)

    def shares(self, size: Size) -> tuple[float, float, float, float]:
        """Returns its left, top, right and bottom, as shares of a frame of this size."""
        right, bottom = self.left + self.width, self.top + self.height
        return self.left / size[1], self.top / size[0], right / size[1], bottom / size[0]

    @classmethod
    def inside(cls, shares: tuple[float, float, float, float], size: Size) -> "CropStep":
        """Returns the whole pixels within these shares of a frame. There may be none."""
        left, top, right, bottom = (
            round(share * side, 6) for share, side in zip(shares, size[::-1] * 2, strict=True)
        )
        y, x = math.ceil(top), math.ceil(left)
        return cls(y, x, max(0, int(bottom) - y), max(0, int(right) - x))


@dataclass(frozen=True, repr=False)
class ResizeStep(_Step):
    height: int
    width: int
    kernel: Kernel = "bilinear"
    scale: float | None = None
    """Where set, positions are read at this factor instead of at the ratio of the sizes."""


@dataclass(frozen=True, repr=False)
class FlipStep(_Step):
    """Mirrors left and right."""


@dataclass(frozen=True, repr=False)
class TorchvisionStep(_Step):
    """One of torchvision's transforms, which gives frames of this size. Only torch can run it."""

    height: int
    width: int
    spec: str
    """Its name and arguments, as JSON."""
    seed: int


GeometryStep = CropStep | ResizeStep | FlipStep | TorchvisionStep


@dataclass(frozen=True)
class Geometry:
    """What happens to every frame of a clip whose displayed size is `input_size`."""

    input_size: Size
    steps: tuple[GeometryStep, ...] = ()
    conditioning: tuple[int, int, int, int] | None = None
    """Height, width, top and left as an SDXL step reported them."""

    @property
    def size(self) -> Size:
        """The frames' size after the last step."""
        for step in reversed(self.steps):
            if not isinstance(step, FlipStep):
                return step.height, step.width
        return self.input_size

    @property
    def window(self) -> CropStep:
        """The part of the input that remains, where every step so far is a crop."""
        crops = [step for step in self.steps if isinstance(step, CropStep)]
        top, left = sum(crop.top for crop in crops), sum(crop.left for crop in crops)
        return CropStep(top, left, *self.size)

    @property
    def is_identity(self) -> bool:
        return all(
            isinstance(step, CropStep | ResizeStep) and (step.height, step.width) == self.input_size
            for step in self.steps
        )

    @property
    def needs_torch(self) -> bool:
        return any(isinstance(step, TorchvisionStep) for step in self.steps)

    @property
    def original_size(self) -> Size:
        return self.conditioning[:2] if self.conditioning else self.input_size

    @property
    def crop_top_left(self) -> Size:
        """The offsets that the last SDXL step reported, or else those of the last crop."""
        if self.conditioning:
            return self.conditioning[2:]
        crops = [step for step in self.steps if isinstance(step, CropStep)]
        return (crops[-1].top, crops[-1].left) if crops else (0, 0)

    def crop(self, top: int, left: int, height: int, width: int) -> "Geometry":
        rows, columns = self.size
        if min(top, left) < 0 or top + height > rows or left + width > columns:
            raise BadInput(
                "too_small",
                f"a {height}x{width} crop at top {top}, left {left} does not fit in a "
                f"{rows}x{columns} frame. Lower transform.size, or use a transform that resizes.",
            )
        return self._then(CropStep(top, left, height, width))

    def within(self, box: CropStep) -> "Geometry":
        """Crops the window to its overlap with a box of the input, unless they have none."""
        window = self.window
        top, left = max(window.top, box.top), max(window.left, box.left)
        height = min(window.top + window.height, box.top + box.height) - top
        width = min(window.left + window.width, box.left + box.width) - left
        if min(height, width) < 1 or (height, width) == self.size:
            return self
        return self.crop(top - window.top, left - window.left, height, width)

    def resize(
        self, height: int, width: int, kernel: Kernel = "bilinear", scale: float | None = None
    ) -> "Geometry":
        return self._then(ResizeStep(height, width, kernel, scale))

    def flip(self) -> "Geometry":
        return replace(self, steps=(*self.steps, FlipStep()))

    def _then(self, step: CropStep | ResizeStep) -> "Geometry":
        if min(step.height, step.width) < 1:
            rows, columns = self.size
            raise BadInput(
                "too_small",
                f"a {rows}x{columns} frame would become {step.height}x{step.width}. "
                "Raise transform.size, or leave out frames this small or thin.",
            )
        return replace(self, steps=(*self.steps, step))


def frame_size(clip: "Tensor") -> Size:
    """The height and width of a (T,C,H,W) clip."""
    if clip.ndim != 4:
        raise ValueError(
            f"A clip has the shape (T,C,H,W), but this one has {tuple(clip.shape)}. "
            "Pass one image as image[None], and a batch clip by clip."
        )
    return clip.shape[2], clip.shape[3]
