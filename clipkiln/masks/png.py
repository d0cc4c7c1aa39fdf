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


def read_palette(
    folder: str,
    frames: Mapping[int, str],
    size: Size,
    *,
    resize_masks: bool = False,
    keep_unannotated: bool = False,
) -> Masks:
    """Reads one palette or greyscale PNG a frame, whose non-zero values are object ids.

    A frame without a PNG is left out, or with `keep_unannotated` is usable and has no objects.
    """
    paths = _match(folder, frames)
    if not paths:
        raise _no_masks(folder, frames)
    found: dict[int, dict[int, Rle]] = {}
    for number in sorted(frames if keep_unannotated else paths):
        found[number] = {}
        if number in paths:
            labels = np.asfortranarray(_read(paths[number], size, resize_masks, binary=False))
            ids = np.unique(labels[labels != 0])
            found[number] = {int(key): rle.encode(labels == key) for key in ids}
    return Masks(size, found, tuple(found))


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
            key: rle.encode(_read(own[number], size, resize_masks, binary=True))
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


def _read(path: str, size: Size, resize: bool, binary: bool) -> NDArray[Any]:
    with reading(path) as data:
        pixels = _decode(data)
        if pixels.ndim == 3:
            colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
            if not binary and (colours != colours[..., :1]).any():
                raise BadInput(
                    "bad_mask",
                    "it holds RGB colours, which are not object ids. Save it as a palette or "
                    "greyscale PNG.",
                )
            pixels = colours.max(axis=2)
        return fit(pixels, size, resize)


def _decode(data: bytes) -> NDArray[Any]:
    try:
        with PngImageFile(io.BytesIO(data)) as image:
            rle.check_size((image.height, image.width))
            return np.asarray(image)
    except BadInput:
        raise
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput("bad_mask", f"it is not a sound PNG ({error}). Save it again.") from None
