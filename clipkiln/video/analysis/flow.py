"""Optical flow between two thumbnails, by matching blocks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Grey = NDArray[np.float32]

_BLOCK, _REACH = 8, 4
_SHIFTS = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1).T - _REACH
# Added to a block's contrast and to what a shift leaves unexplained, in levels of 255, so that a
# flat block matches nothing in particular.
_NOISE_LEVELS = 1.0


def mean_shift(before: Grey, after: Grey) -> float:
    """Returns how many pixels the blocks of a square picture have moved, on average.

    Blocks are compared without their brightness and contrast, so flicker changes nothing. A shift
    counts only if it explains most of a block's change, which it cannot do for noise.
    """
    side = len(before)
    corners = _REACH + np.indices(((side - 2 * _REACH) // _BLOCK,) * 2).reshape(2, -1).T * _BLOCK
    places = corners[:, None] + _SHIFTS
    blocks, contrast = _blocks(before, corners)
    candidates, _ = _blocks(after, places)
    costs = np.square(candidates - blocks[:, None]).mean(axis=2)
    best = costs.argmin(axis=1)
    matches = candidates[np.arange(len(best)), best]

    # A step of Lucas and Kanade's method finds the fraction of a pixel.
    both = ((blocks + matches) / 2).reshape(-1, _BLOCK, _BLOCK)
    slopes = np.stack(np.gradient(both, axis=(1, 2)), axis=-1).reshape(len(both), -1, 2)
    change = (blocks - matches)[..., None]
    fractions = np.linalg.solve(slopes.mT @ slopes + 0.1 * np.eye(2), slopes.mT @ change)
    left = np.square(change - slopes @ fractions).mean(axis=(1, 2))
    moved = left + (_NOISE_LEVELS / contrast) ** 2 < costs[:, len(_SHIFTS) // 2] / 2
    distances = np.linalg.norm(_SHIFTS[best] + fractions[..., 0].clip(-1, 1), axis=1)
    return float(np.where(moved, distances, 0).mean())


def _blocks(picture: Grey, corners: NDArray[np.int64]) -> tuple[Grey, Grey]:
    """Returns the blocks at these top left corners, flat and normalized, and their contrasts."""
    windows = sliding_window_view(picture, (_BLOCK, _BLOCK))
    blocks = windows[corners[..., 0], corners[..., 1]].reshape(*corners.shape[:-1], -1)
    blocks -= blocks.mean(axis=-1, keepdims=True)
    contrast = np.sqrt(np.vecdot(blocks, blocks) / _BLOCK**2 + _NOISE_LEVELS**2)
    return blocks / contrast[..., None], contrast
