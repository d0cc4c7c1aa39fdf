"""Transforms that change pixel values and leave the geometry alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clipkiln.geometry import frame_size

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class ToFloat:
    """uint8 from 0 to 255 becomes float32 from 0 to 1, in the same layout."""

    def __call__(self, clip: "Tensor") -> "Tensor":
        import torch

        frame_size(clip)
        if clip.dtype != torch.uint8:
            raise TypeError(f"ToFloat takes uint8, but the clip is {clip.dtype}. Leave it out.")
        return clip.float().div_(255)


@dataclass(frozen=True)
class Normalize:
    """(x - mean) / std, with one value for each channel or one for all."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) and value for value in _listed(self.std)):
            raise ValueError(f"std is {self.std!r}. Give finite numbers other than 0.")

    def __call__(self, clip: "Tensor") -> "Tensor":
        frame_size(clip)
        if not clip.is_floating_point():
            raise TypeError(f"Normalize takes floats, not {clip.dtype}. Put ToFloat() before it.")
        mean, std = _per_channel("mean", self.mean, clip), _per_channel("std", self.std, clip)
        return (clip.sub_(mean) if self.inplace else clip - mean).div_(std)


def _listed(values: float | Sequence[float]) -> list[float]:
    return [values] if isinstance(values, int | float) else [float(value) for value in values]


def _per_channel(name: str, values: float | Sequence[float], clip: "Tensor") -> "Tensor":
    listed = _listed(values)
    if len(listed) not in (1, clip.shape[1]):
        raise ValueError(
            f"{name} has {len(listed)} values, but the (T,C,H,W) clip {tuple(clip.shape)} has "
            f"{clip.shape[1]} channels. Give one value, or one for each channel."
        )
    return clip.new_tensor(listed).view(-1, 1, 1)
