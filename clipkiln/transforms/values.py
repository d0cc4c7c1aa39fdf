"""Transforms that change pixel values and leave the geometry alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from clipkiln.geometry import frame_size

if TYPE_CHECKING:
    from torch import Tensor


class _ValueTransform(ABC):
    def __call__(self, clip: Any, *others: Any) -> Any:
        """Changes a (T,C,H,W) clip, or the pictures among what torchvision's transforms take."""
        from clipkiln.transforms.media import map_media

        return map_media((clip, *others) if others else clip, lambda one: (self._change(one), None))

    @abstractmethod
    def _change(self, clip: "Tensor") -> "Tensor": ...


@dataclass(frozen=True)
class ToFloat(_ValueTransform):
    """Converts uint8 from 0 to 255 to float32 from 0 to 1, in the same layout."""

    def _change(self, clip: "Tensor") -> "Tensor":
        import torch

        frame_size(clip)
        if clip.dtype != torch.uint8:
            raise TypeError(f"ToFloat takes uint8, but the clip is {clip.dtype}. Leave it out.")
        return clip.float().div_(255)  # torchvision multiplies by 1/255, which rounds differently


@dataclass(frozen=True)
class Normalize(_ValueTransform):
    """Computes (x - mean) / std, with one value for each channel or one for all."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def __post_init__(self) -> None:
        if not all(math.isfinite(value) and value for value in _listed(self.std)):
            raise ValueError(f"std is {self.std!r}. Give finite numbers other than 0.")

    def _change(self, clip: "Tensor") -> "Tensor":
        from torchvision.transforms.v2.functional import normalize_video

        frame_size(clip)
        if not clip.is_floating_point():
            raise TypeError(f"Normalize takes floats, not {clip.dtype}. Put ToFloat() before it.")
        mean, std = _listed(self.mean), _listed(self.std)
        for name, values in (("mean", mean), ("std", std)):
            if len(values) not in (1, clip.shape[1]):
                raise ValueError(
                    f"{name} has {len(values)} values, but the (T,C,H,W) clip {tuple(clip.shape)} "
                    f"has {clip.shape[1]} channels. Give one value, or one for each channel."
                )
        return cast("Tensor", normalize_video(clip, mean, std, self.inplace))


def _listed(values: float | Sequence[float]) -> list[float]:
    return [values] if isinstance(values, int | float) else [float(value) for value in values]
