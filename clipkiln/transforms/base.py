"""What every geometric transform shares: checked options, and running its plan on a tensor."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import TYPE_CHECKING, Any, Protocol, get_args, runtime_checkable

import numpy as np
from numpy.random import Generator

from clipkiln.errors import did_you_mean
from clipkiln.geometry import Geometry, Kernel, Size, frame_size
from clipkiln.util.specs import LONGEST_SIDE

if TYPE_CHECKING:
    from torch import Tensor

SizeOption = int | tuple[int, int]
"""One integer for a square, or (height, width)."""


@runtime_checkable
class Plannable(Protocol):
    def plan(self, geometry: Geometry, rng: Generator) -> Geometry: ...


@runtime_checkable
class HasKernel(Protocol):
    mode: Kernel


class Transform(ABC):
    """A crop, resize or flip. A subclass is a frozen dataclass that implements `plan`."""

    def __post_init__(self) -> None:
        options = vars(self)
        if "size" in options:
            options["size"] = _checked_size(options["size"])
            if max(pair(options["size"])) > LONGEST_SIDE:
                raise ValueError(f"size is {options['size']}. Give at most {LONGEST_SIDE:,}.")
        if "mode" in options and options["mode"] not in get_args(Kernel):
            mode = options["mode"]
            raise ValueError(f"Unknown mode {mode!r}. {did_you_mean(str(mode), get_args(Kernel))}")

    @abstractmethod
    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        """Appends this transform's steps to `geometry`, drawing any random choice from `rng`."""

    def __call__(self, clip: Any, *others: Any, rng: Generator | None = None) -> Any:
        """Transforms a (T,C,H,W) clip, or with one draw whatever torchvision's transforms take.

        Without `rng`, which may also follow the inputs, draws follow `torch.manual_seed`.
        """
        if others and isinstance(others[-1], Generator | None):
            others, rng = others[:-1], others[-1]
        return self._call((clip, *others) if others else clip, rng or torch_seeded())

    def _call(self, inputs: Any, rng: Generator) -> Any:
        from clipkiln.transforms.media import map_media

        start = rng.bit_generator.state

        def change(clip: "Tensor") -> tuple["Tensor", Geometry]:
            rng.bit_generator.state = start
            return self.apply(clip, rng)

        return map_media(inputs, change)

    def apply(self, clip: "Tensor", rng: Generator | None = None) -> tuple["Tensor", Geometry]:
        """Returns the transformed clip and its plan, which holds SDXL's `conditioning`."""
        from clipkiln.transforms.pixels import apply_geometry

        geometry = self.plan(Geometry(frame_size(clip)), rng or torch_seeded())
        return apply_geometry(clip, geometry), geometry


def torch_seeded() -> Generator:
    import torch

    return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))


def pair(size: SizeOption) -> Size:
    return (size, size) if isinstance(size, int) else size


def at_least(minimum: int, **options: int) -> None:
    for name, value in options.items():
        if not isinstance(value, Integral) or value < minimum:
            raise ValueError(f"{name} is {value!r}. Give a whole number of {minimum} or more.")


def one_side(size: SizeOption) -> None:
    if len(set(pair(size))) > 1:
        raise ValueError(f"size is {list(pair(size))}, but it sets one side only. Give one number.")


def _checked_size(size: object) -> SizeOption:
    match size:
        case Integral() if not isinstance(size, bool) and int(size) > 0:
            return int(size)
        case [Integral() as height, Integral() as width] if min(int(height), int(width)) > 0:
            return int(height), int(width)
    raise ValueError(f"size is {size!r}. Give a positive whole number, or [height, width].")
