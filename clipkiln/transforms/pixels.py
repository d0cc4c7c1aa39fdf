"""Runs a planned `Geometry` on a tensor, on whichever device holds it."""

import json
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.transforms.v2 import InterpolationMode, functional

from clipkiln.geometry import (
    CropStep,
    FlipStep,
    Geometry,
    Kernel,
    ResizeStep,
    TorchvisionStep,
    frame_size,
)
from clipkiln.transforms.augmenting import Augmentation, create_v2
from clipkiln.transforms.kernels import PILLOW_SUPPORT, nearest_indices, pillow_taps

_PILLOW_BITS = 22


def apply_geometry(clip: Tensor, geometry: Geometry, labels: bool = False) -> Tensor:
    """Applies the plan's steps to a (T,C,H,W) clip, keeping its dtype and device.

    uint8 is rounded once at the end, except that Pillow's kernels round as Pillow does. A plan
    that only crops returns a view. No frame's result depends on the other frames. With
    `labels`, as for masks, a resize takes the pixel that its kernel is centred on.
    """
    if frame_size(clip) != tuple(geometry.input_size):
        raise ValueError(
            f"The plan is for frames of {geometry.input_size}, but the (T,C,H,W) clip is "
            f"{tuple(clip.shape)}. Plan it from Geometry({frame_size(clip)})."
        )
    if labels or all(isinstance(step, CropStep | FlipStep) for step in geometry.steps):
        return _run(clip, geometry, labels)
    if clip.dtype != torch.uint8 and not clip.is_floating_point():
        raise TypeError(f"Cannot resize a clip of {clip.dtype}. Convert it to uint8 or float.")
    if clip.numel() == 0:
        return clip.new_empty((*clip.shape[:2], *geometry.size))
    if clip.device.type != "cpu" and not geometry.needs_torch:
        return _run(clip, geometry)
    # One frame at a time stays in the cache, and never holds the whole clip as floats.
    return torch.cat([_run(frame, geometry) for frame in torch.split(clip, 1)])


def _run(clip: Tensor, geometry: Geometry, labels: bool = False) -> Tensor:
    frames = clip
    for step in geometry.steps:
        if isinstance(step, CropStep):
            frames = functional.crop_video(frames, step.top, step.left, step.height, step.width)
        elif isinstance(step, FlipStep):
            frames = functional.horizontal_flip_video(frames)
        elif isinstance(step, TorchvisionStep):
            augmentation = Augmentation([create_v2(json.loads(step.spec), "transform")])
            # On a GPU some would draw from its unseeded generator, and some do not run.
            media = {"video": _cast(frames, clip.dtype).cpu()}
            frames = augmentation(media, step.seed)["video"].to(clip.device)
        elif frame_size(frames) == (step.height, step.width):
            continue
        elif labels or step.kernel == "nearest":
            frames = _nearest(frames, step)
        elif step.kernel not in PILLOW_SUPPORT:
            frames = _interpolate(_floats(frames), step)
        elif clip.dtype != torch.uint8:
            frames = _convolve(_floats(frames), step)
        else:
            # The two agree to the bit, and Pillow is the faster where it can run.
            resize = _pillow if clip.device.type == "cpu" else _convolve
            frames = resize(_cast(frames, torch.uint8), step)
    return _cast(frames, clip.dtype)


def _floats(frames: Tensor) -> Tensor:
    # torch picks its loop by the layout, and the loops round differently.
    dtype = torch.promote_types(frames.dtype, torch.float32)
    return frames.to(dtype, memory_format=torch.channels_last, copy=True)


def _cast(frames: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype == torch.uint8 and frames.is_floating_point():
        frames = frames.round().clamp_(0, 255)
    return frames.to(dtype)


def _nearest(frames: Tensor, step: ResizeStep) -> Tensor:
    # torchvision finds these indices in floats, and now and then differs from the masks' by one.
    for axis, length in ((2, step.height), (3, step.width)):
        indices = nearest_indices(frames.shape[axis], length, step)
        frames = frames.index_select(axis, torch.tensor(indices, device=frames.device))
    return frames


def _interpolate(frames: Tensor, step: ResizeStep) -> Tensor:
    size = [step.height, step.width]
    if step.kernel == "open_sora":
        return interpolate(frames, size, mode="bilinear", align_corners=True, antialias=True)
    if step.scale is None:
        mode = InterpolationMode(step.kernel)
        return cast(Tensor, functional.resize_video(frames, size, mode, antialias=False))
    # Only torch's own operators take both a size and the factor that positions are read at.
    factors = [None if m == n else step.scale for n, m in zip(frames.shape[2:], size, strict=True)]
    aten = torch.ops.aten
    operator = aten.upsample_bicubic2d if step.kernel == "bicubic" else aten.upsample_bilinear2d
    return cast(Tensor, operator.default(frames, size, False, *factors))


def _pillow(frames: Tensor, step: ResizeStep) -> Tensor:
    size, mode = [step.height, step.width], InterpolationMode(step.kernel.removeprefix("pillow_"))
    rgb = frames.shape[1] == 3
    images = frames.permute(0, 2, 3, 1) if rgb else frames.flatten(0, 1)
    resized = [functional.resize(Image.fromarray(image), size, mode) for image in images.numpy()]
    stack = torch.from_numpy(np.stack([np.asarray(image) for image in resized]))
    return stack.permute(0, 3, 1, 2) if rgb else stack.view(*frames.shape[:2], *size)


def _convolve(frames: Tensor, step: ResizeStep) -> Tensor:
    """Resizes as Pillow does, but in torch: along the rows, then along the columns."""
    for axis, length in ((3, step.width), (2, step.height)):
        if frames.shape[axis] != length:
            frames = _convolve_axis(frames, axis, length, step.kernel)
    return frames


def _convolve_axis(frames: Tensor, axis: int, length: int, kernel: Kernel) -> Tensor:
    indices, weights = pillow_taps(frames.shape[axis], length, kernel)
    fixed_point = frames.dtype == torch.uint8
    if fixed_point:
        weights = np.trunc(weights * 2**_PILLOW_BITS + np.copysign(0.5, weights))
    dtype = torch.int32 if fixed_point else frames.dtype
    factors = torch.tensor(weights, dtype=dtype, device=frames.device)
    rows = frames.movedim(axis, 0).contiguous()
    total = rows.new_zeros((length, *rows.shape[1:]), dtype=dtype)
    for tap, factor in zip(torch.tensor(indices, device=frames.device), factors, strict=True):
        total += rows.index_select(0, tap) * factor.view(-1, 1, 1, 1)
    if fixed_point:
        total = ((total + 2 ** (_PILLOW_BITS - 1)) >> _PILLOW_BITS).clamp_(0, 255).to(torch.uint8)
    return total.movedim(0, axis)
