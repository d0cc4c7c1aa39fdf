"""Gives masks the geometry of their frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.geometry import CropStep, FlipStep, Geometry, ResizeStep, Size
from clipkiln.masks import rle
from clipkiln.masks.model import Masks
from clipkiln.transforms.kernels import nearest_indices


def apply_geometry(masks: Masks, geometry: Geometry) -> Masks:
    """Crops, resizes and flips masks like their frames. An object cropped away becomes empty."""
    _check(masks.size, geometry)
    if not geometry.steps:
        return masks
    rle.check_size(geometry.size)
    rows, columns = _sources(geometry)
    frames = {
        # RLE runs down the columns, so taking those first copies whole stretches of memory.
        number: {
            key: rle.encode(rle.decode(mask).T[columns].take(rows, axis=1).T)
            for key, mask in objects.items()
        }
        for number, objects in masks.frames.items()
    }
    return Masks(geometry.size, frames, masks.usable)


def resample(pixels: NDArray[Any], geometry: Geometry) -> NDArray[Any]:
    """Crops, resizes and flips a (...,H,W) array of masks or labels like its frames.

    A resize takes the pixel that the frames' kernel is centred on, as NEAREST_EXACT does.
    """
    _check((pixels.shape[-2], pixels.shape[-1]), geometry)
    rows, columns = _sources(geometry)
    return pixels.take(rows, axis=-2).take(columns, axis=-1)


def fit(pixels: NDArray[Any], size: Size, resize: bool) -> NDArray[Any]:
    """Checks that an (H,W) mask has its frame's size, or stretches it if `resize` is set."""
    height, width = pixels.shape
    if (height, width) == size:
        return pixels
    if not resize:
        raise BadInput(
            "mask_size",
            f"the mask is {height}x{width}, but its frame is {size[0]}x{size[1]}. Correct the "
            "mask, or set resize_masks to stretch it.",
        )
    return resample(pixels, Geometry((height, width)).resize(*size))


def _check(size: Size, geometry: Geometry) -> None:
    if size != tuple(geometry.input_size):
        raise ValueError(
            f"The plan is for frames of {geometry.input_size}, but the masks are {size}. "
            "Read them at the frames' size."
        )


def _sources(geometry: Geometry) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the input row that each output row comes from, and likewise for the columns."""
    rows: NDArray[np.int64] = np.arange(geometry.input_size[0])
    columns: NDArray[np.int64] = np.arange(geometry.input_size[1])
    for step in geometry.steps:
        if isinstance(step, FlipStep):
            columns = columns[::-1]
        elif isinstance(step, CropStep):
            rows, columns = rows[step.top :][: step.height], columns[step.left :][: step.width]
        else:
            assert isinstance(step, ResizeStep)
            rows = rows[nearest_indices(len(rows), step.height, step)]
            columns = columns[nearest_indices(len(columns), step.width, step)]
    return rows, columns
