"""What an image model expects of its input, read from its files without loading it."""

import math
from dataclasses import dataclass
from typing import Any, Self

from clipkiln.geometry import Geometry, Kernel, Size
from clipkiln.transforms.base import pair
from clipkiln.transforms.spatial.crops import center_crop

Channels = tuple[float, float, float]
_PILLOW_BILINEAR = 2


@dataclass(frozen=True)
class Preprocessing:
    """How frames are resized, cropped and normalized for a model; by default as for ImageNet."""

    resize: int | Size = 256
    """The length of the short side after resizing, or the exact height and width."""
    crop: Size = (224, 224)
    kernel: Kernel = "pillow_bilinear"
    mean: Channels = (0.485, 0.456, 0.406)
    std: Channels = (0.229, 0.224, 0.225)

    def plan(self, geometry: Geometry) -> Geometry:
        size = self.resize
        if isinstance(size, int):
            height, width = (size * side // min(geometry.size) for side in geometry.size)
            size = (max(height, self.crop[0]), max(width, self.crop[1]))
        return center_crop(geometry.resize(*size, self.kernel), self.crop)

    @classmethod
    def of_timm(cls, config: dict[str, Any]) -> Self:
        data = config.get("pretrained_cfg", config)
        _, height, width = data.get("input_size", (3, *cls.crop))
        size = [math.floor(side / data.get("crop_pct", 0.875)) for side in (height, width)]
        return cls(
            (size[0], size[1]) if data.get("crop_mode") == "squash" else min(size),
            (height, width),
            "pillow_bilinear" if data.get("interpolation") == "bilinear" else "pillow_bicubic",
            tuple(data.get("mean", cls.mean)),
            tuple(data.get("std", cls.std)),
        )

    @classmethod
    def of_transformers(cls, data: dict[str, Any]) -> Self:
        """Reads a preprocessor_config.json. A bare `size` is the short side if a crop follows."""
        size = _size(data.get("size", cls.resize))
        if "crop_pct" in data and isinstance(size, int):  # ResNet and ConvNeXt
            crop = pair(size)
            size = int(size / (data["crop_pct"] or 0.875)) if size < 384 else crop
        elif data.get("do_center_crop"):
            crop = pair(_size(data.get("crop_size", size)))
        else:
            size = crop = pair(size)
        bilinear = data.get("resample", _PILLOW_BILINEAR) == _PILLOW_BILINEAR
        normalizes = data.get("do_normalize", True)
        return cls(
            size,
            crop,
            "pillow_bilinear" if bilinear else "pillow_bicubic",
            tuple(data.get("image_mean", cls.mean)) if normalizes else (0, 0, 0),
            tuple(data.get("image_std", cls.std)) if normalizes else (1, 1, 1),
        )


def _size(written: Any) -> int | Size:
    if not isinstance(written, dict):
        return written if isinstance(written, int) else pair(written)
    return written.get("shortest_edge") or (written["height"], written["width"])
