"""Tells title cards, credits and slides from footage."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_IN_FOOTAGE = 0.55
"""The share above which a picture is taken for a graphic."""

# In levels of 255: the most that plain ground bends, and the least contrast of lettering.
_PLAIN_LEVELS, _LETTER_LEVELS = 1.5, 70
_SHARP = 64  # in a sharpness map, where it stands for a Laplacian of 64 too


def graphic_shares(luma: NDArray[np.float32], sharpness: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Gives each thumbnail nearly 1 for lettering on a plain ground, and nearly 0 for footage.

    Each cell is plain (or evenly graded), near a hard edge, or softly shaded. Graphics have much
    that is plain and little that is shaded.
    """
    around = _neighbours(luma)
    bends = np.abs(around[1] + around[7] - 2 * luma) + np.abs(around[3] + around[5] - 2 * luma)
    plain = bends < _PLAIN_LEVELS
    hard = (np.ptp(around, axis=0) > _LETTER_LEVELS) | _neighbours(sharpness > _SHARP).any(axis=0)
    plain_share, shaded_share = plain.mean(axis=(1, 2)), (~plain & ~hard).mean(axis=(1, 2))
    return np.asarray(plain_share / (plain_share + 2 * shaded_share + 0.05))


def _neighbours(planes: NDArray[Any]) -> NDArray[Any]:
    """Stacks the 3x3 cells around each cell, row by row, on a new first axis."""
    padded, (_, height, width) = np.pad(planes, [(0, 0), (1, 1), (1, 1)], "edge"), planes.shape
    return np.array([padded[:, y : y + height, x : x + width] for y, x in np.ndindex(3, 3)])
