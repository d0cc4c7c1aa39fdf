"""Masks from folders of PNG files.

Both readers take `frames`, the number and file name of each frame that is wanted, and `size`,
the frames' height and width. A PNG belongs to the frame with the same stem, or with the same
number under other zero padding; one that belongs to none is not read. A mask of another size is
the BadInput `mask_size`, unless `resize_masks` is set.
"""

import io
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.PngImagePlugin import PngImageFile

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.geometry import Size
from clipkiln.masks import rle
from clipkiln.masks.model import Masks
from clipkiln.masks.resample import fit
from clipkiln.masks.rle import Rle
from clipkiln.masks.sources import reading

_WHITE = 255


def read_palette(
    folder: str,
    frames: Mapping[int, str],
    size: Size,
    *,
    resize_masks: bool = False,
    keep_unannotated: bool = False,
    colours: bool = False,
    keep_void: bool = True,
) -> Masks:
    """Reads one palette or greyscale PNG a frame, whose non-zero values are object ids.

    A frame without a PNG is left out, or with `keep_unannotated` is usable and has no objects.
    With `colours`, each RGB colour is an object. White with a soft edge is the one object 255.
    Without `keep_void`, a palette's index 255 is left out wherever there are other objects.
    """
    paths = _match(folder, frames)
    if not paths:
        raise _no_masks(folder, frames)
    found: dict[int, dict[int, Rle]] = {}
    has_palette = False
    for number in sorted(frames if keep_unannotated else paths):
        found[number] = {}
        if number in paths:
            with reading(paths[number]) as data:
                pixels, mode = _decode(data)
                labels = np.asfortranarray(fit(_object_ids(pixels, colours), size, resize_masks))
            has_palette |= mode == "P" or colours
            ids = np.unique(labels[labels != 0])
            if len(ids) > 2 and _is_soft(labels, ids):
                labels, ids = np.where(labels >= 128, _WHITE, 0), ids[-1:]
            found[number] = {int(key): rle.encode(labels == key) for key in ids}
    masks = Masks(size, found, tuple(found))
    others = set(masks.object_ids) - {_WHITE}
    is_void = has_palette and others and _WHITE - 1 not in others and not keep_void
    return masks.select(object_ids=others) if is_void else masks


def _is_soft(labels: NDArray[Any], ids: NDArray[Any]) -> bool:
    """Tells whether the greys only shade the edge of a white shape, and fill no area themselves."""
    inner = labels[:-1, :-1]
    is_grey = (inner != 0) & (inner != _WHITE)
    is_flat = (inner == labels[1:, :-1]) & (inner == labels[:-1, 1:])
    flat, grey = np.count_nonzero(is_grey & is_flat), np.count_nonzero(is_grey)
    return bool(ids[-1] == _WHITE and flat < grey / 4)


def _object_ids(pixels: NDArray[Any], colours: bool) -> NDArray[Any]:
    if pixels.ndim == 2:
        return pixels
    channels = _channels(pixels)
    if colours and channels.shape[2] == 3:
        # Pascal VOC's colours, which CVAT uses, deal an id's bits out to red, green and blue.
        spread = sum((np.arange(256) >> (7 - bit) & 1) << (3 * bit) for bit in range(8))
        red, green, blue = np.asarray(spread)[np.moveaxis(channels, 2, 0)]
        return np.asarray(red | green << 1 | blue << 2)
    if (channels != channels[..., :1]).any():
        raise BadInput(
            "bad_mask",
            "it holds RGB colours, which are not object ids. If each colour is an object, set "
            "masks.colours=true",
        )
    return channels[..., 0]


def _channels(pixels: NDArray[Any]) -> NDArray[Any]:
    """Drops the alpha channel of an (H,W,C) image."""
    return pixels[..., : 3 if pixels.shape[2] > 2 else 1]


def read_object_folders(
    folder: str, frames: Mapping[int, str], size: Size, *, resize_masks: bool = False
) -> Masks:
    """Reads one numbered subfolder for each object, whose id is that number plus one.

    Every frame lists every object; a missing PNG is an empty mask. For one object a sample,
    pass that object's own folder.
    """
    names = [name for name in _listing(folder)[0] if name.isdecimal()]
    folders = {int(name) + 1: files.join(folder, name) for name in names}
    if not folders and files.name(folder).isdecimal():
        folders = {int(files.name(folder)) + 1: folder}
    paths = {key: _match(folders[key], frames) for key in sorted(folders)}
    if not any(paths.values()):
        raise _no_masks(f"{folder} (in numbered subfolders)", frames)
    found = {
        number: {
            key: rle.encode(_read_binary(own[number], size, resize_masks))
            if number in own
            else rle.empty(size)
            for key, own in paths.items()
        }
        for number in sorted(frames)
    }
    return Masks(size, found, tuple(found))


def _listing(folder: str) -> tuple[list[str], list[str]]:
    for _, subfolders, names in files.walk(folder):
        return sorted(subfolders), sorted(names)
    raise BadInput("missing", f"{files.redact(folder)} is not a folder. Check the masks' path.")


def _match(folder: str, frames: Mapping[int, str]) -> dict[int, str]:
    names = [name for name in _listing(folder)[1] if name.lower().endswith(".png")]
    exact = {_stem(name): name for name in names}
    unpadded = {stem.lstrip("0"): name for stem, name in exact.items() if stem.isdecimal()}
    paths = {}
    for number, frame in frames.items():
        stem = _stem(files.name(frame))
        if name := exact.get(stem) or unpadded.get(stem.lstrip("0")):
            paths[number] = files.join(folder, name)
    return paths


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _no_masks(folder: str, frames: Mapping[int, str]) -> BadInput:
    example = files.name(next(iter(frames.values()), "00000.jpg"))
    return BadInput(
        "no_masks",
        f"{files.redact(folder)} has no PNG that is named like a frame. Name the mask of "
        f"{example} {_stem(example)}.png.",
    )


def _read_binary(path: str, size: Size, resize: bool) -> NDArray[Any]:
    with reading(path) as data:
        pixels, _ = _decode(data)
        return fit(_channels(pixels).max(axis=2) if pixels.ndim == 3 else pixels, size, resize)


def _decode(data: bytes) -> tuple[NDArray[Any], str]:
    try:
        with PngImageFile(io.BytesIO(data)) as image:
            rle.check_size((image.height, image.width))
            return np.asarray(image), image.mode
    except BadInput:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput("bad_mask", f"it is not a sound PNG ({error}). Save it again.") from None
