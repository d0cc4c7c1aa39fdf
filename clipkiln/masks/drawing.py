"""Draws masks onto a picture, for people to look at."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLOURS = np.array(
    [(0, 220, 255), (255, 220, 0), (255, 60, 200), (80, 255, 90), (255, 120, 30), (150, 110, 255)]
)


def overlaid(pixels: NDArray[Any], masks: Iterable[tuple[int, NDArray[Any]]]) -> NDArray[np.uint8]:
    """Tints and outlines each numbered object, thickly enough to show in a thumbnail."""
    result, line = pixels.astype(np.uint8), max(1, max(pixels.shape) // 80)
    for number, cells in masks:
        mask, colour = cells.astype(bool), _COLOURS[number % len(_COLOURS)]
        result[mask] = 0.45 * result[mask] + 0.55 * colour
        inside = [np.roll(mask, shift, axis) for shift in (line, -line) for axis in (0, 1)]
        result[mask & ~np.all(inside, axis=0)] = colour
    return result
