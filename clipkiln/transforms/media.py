"""Runs our transforms on what torchvision's take: clips, images, masks, and collections of them."""

from collections.abc import Callable
from typing import Any

from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional

from clipkiln.geometry import Geometry
from clipkiln.transforms.pixels import apply_geometry

_PICTURES = (tv_tensors.Video, tv_tensors.Image, Image.Image)


def map_media(inputs: Any, change: Callable[[Tensor], tuple[Tensor, Geometry | None]]) -> Any:
    """Changes each picture in `inputs` as a (T,C,H,W) clip, and gives masks the first one's plan.

    As in torchvision, a plain tensor counts as a picture only if it is the first and there is no
    other picture. Everything else is passed on.
    """
    leaves, structure = tree_flatten(inputs)
    pictures = [n for n, one in enumerate(leaves) if isinstance(one, _PICTURES)]
    tensors = [n for n, one in enumerate(leaves) if isinstance(one, Tensor)]
    plain = [n for n in tensors if not isinstance(leaves[n], tv_tensors.TVTensor)]
    masks = [n for n in tensors if isinstance(leaves[n], tv_tensors.Mask)]
    if not pictures and not plain:
        raise TypeError(f"A transform needs a clip or an image, but got {type(inputs).__name__}.")
    plans = []
    for number in pictures or plain[:1]:
        clip, geometry = change(_as_clip(leaves[number]))
        leaves[number] = _as_given(clip, leaves[number])
        plans.append(geometry)
    if plans[0] is not None:
        for other in set(tensors) - {*pictures, *plain, *masks}:
            raise TypeError(f"{type(leaves[other]).__name__} need a transform of torchvision's.")
        for number in masks:
            mask = leaves[number]
            moved = apply_geometry(mask.reshape(-1, 1, *mask.shape[-2:]), plans[0], labels=True)
            leaves[number] = tv_tensors.Mask(moved.reshape(*mask.shape[:-2], *moved.shape[-2:]))
    return tree_unflatten(leaves, structure)


def _as_clip(picture: Any) -> Tensor:
    if isinstance(picture, Image.Image):
        colours = picture if picture.mode in ("L", "RGB", "RGBA") else picture.convert("RGB")
        picture = functional.to_image(colours)
    clip: Tensor = picture.as_subclass(Tensor)
    return clip[None] if isinstance(picture, tv_tensors.Image) and clip.ndim == 3 else clip


def _as_given(clip: Tensor, given: Any) -> Any:
    if isinstance(given, Image.Image):
        return functional.to_pil_image(clip[0])
    if isinstance(given, tv_tensors.TVTensor):
        return tv_tensors.wrap(clip[0] if given.ndim == 3 else clip, like=given)
    return clip
