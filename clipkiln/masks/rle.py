"""COCO run-length encoding. pycocotools trusts its input, so every RLE is checked here first."""

import reprlib
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from clipkiln.errors import BadInput
from clipkiln.geometry import Size

MAX_PIXELS = 8192 * 8192
"""The largest mask that is read or made."""


class Rle(TypedDict):
    size: list[int]
    counts: str


def check_size(size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise BadInput(
            "mask_too_large",
            f"a {size[0]}x{size[1]} mask is over the limit of {MAX_PIXELS:,} pixels. "
            "Scale the frames and their masks down.",
        )


def encode(mask: NDArray[Any]) -> Rle:
    """Encodes the non-zero pixels of an (H,W) array."""
    height, width = mask.shape
    check_size((height, width))
    counts = coco.encode(np.asfortranarray(mask != 0).view(np.uint8))["counts"]
    return {"size": [height, width], "counts": counts.decode()}


def decode(rle: Rle) -> NDArray[np.bool_]:
    (height, width), runs = _parse(rle)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def area(rle: Rle) -> int:
    return int(_parse(rle)[1][1::2].sum())


def empty(size: Size) -> Rle:
    return checked({"size": list(size), "counts": [size[0] * size[1]]})


def checked(value: Any) -> Rle:
    """Validates a compressed or uncompressed RLE, and returns it compressed."""
    size, runs = _parse(value)
    counts = value["counts"]
    if isinstance(counts, list):
        counts = coco.frPyObjects({"size": list(size), "counts": runs.tolist()}, *size)["counts"]
    return {"size": list(size), "counts": counts if isinstance(counts, str) else counts.decode()}


def _parse(value: Any) -> tuple[Size, NDArray[np.int64]]:
    match value:
        case {"size": [int(height), int(width)], "counts": str() | bytes() | list() as counts}:
            if min(height, width) < 1:
                raise _bad(value, "has no pixels")
        case _:
            raise _bad(value, "is not an RLE with a size and counts")
    check_size((height, width))
    if not isinstance(counts, list):
        runs = _expand(counts.encode(errors="replace") if isinstance(counts, str) else counts)
    elif all(type(run) is int and abs(run) <= MAX_PIXELS for run in counts):
        runs = np.array(counts, np.int64)
    else:
        runs = None
    if runs is None or runs.sum() != height * width or runs.min() < 0:
        raise _bad(value, f"has runs that do not add up to {height}x{width}")
    return (height, width), runs


def _expand(text: bytes) -> NDArray[np.int64] | None:
    """Decodes the run lengths in COCO's text form; returns None where it is malformed.

    A character holds five bits of a signed number, lowest first, and a bit for "more follow".
    """
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - ord("0")
    if not text or codes.min() < 0 or codes.max() > 63 or codes[-1] >= 32:
        return None
    last = np.flatnonzero(codes < 32)
    digits = np.diff(last, prepend=-1)
    if digits.max() > 6:
        return None
    first = last - digits + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(first, digits))
    runs: NDArray[np.int64] = np.add.reduceat((codes & 31) << shifts, first)
    runs -= (codes[last] >> 4) << (5 * digits)
    # From the fourth on, a run is stored as its difference from the one before the last.
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def _bad(value: Any, problem: str) -> BadInput:
    return BadInput(
        "bad_mask", f"the mask {reprlib.repr(value)} {problem}. Encode it again as COCO RLE."
    )
