"""Optical flow between two thumbnails, by matching blocks."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Grey = NDArray[np.float32]

_BLOCK, _REACH = 8, 4
_SHIFTS = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1).T - _REACH
# Added to a block's contrast and to what a shift leaves unexplained, in levels of 255, so that a
# flat block matches nothing in particular.
_NOISE_LEVELS = 1.0


class Flow(NamedTuple):
    """How each block of a square picture has moved. Vectors are in pixels, down and right."""

    before: Grey
    after: Grey
    places: NDArray[np.float64]
    """The blocks' centres, measured from the picture's centre."""
    shifts: NDArray[np.float64]
    moved: NDArray[np.bool_]
    """Whether the shift explains most of the block's change, which it cannot do for noise."""
    certainty: NDArray[np.float64]
    """A 2x2 matrix for each block. It is near 0 in a direction in which its shift means nothing."""

    @property
    def mean_shift(self) -> float:
        return float(np.where(self.moved, np.linalg.norm(self.shifts, axis=1), 0).mean())


def flow_between(before: Grey, after: Grey) -> Flow:
    """Blocks are compared without their brightness and contrast, so flicker changes nothing."""
    side = len(before)
    corners = _REACH + np.indices(((side - 2 * _REACH) // _BLOCK,) * 2).reshape(2, -1).T * _BLOCK
    places = corners[:, None] + _SHIFTS
    blocks, contrast = _blocks(before, corners)
    candidates, _ = _blocks(after, places)
    costs = np.square(candidates - blocks[:, None]).mean(axis=2)
    # Along a straight edge every shift fits, and then the shortest one is taken.
    best = (costs + 1e-3 * np.abs(_SHIFTS).sum(axis=1)).argmin(axis=1)
    matches = candidates[np.arange(len(best)), best]

    # A step of Lucas and Kanade's method finds the fraction of a pixel.
    both = ((blocks + matches) / 2).reshape(-1, _BLOCK, _BLOCK)
    slopes = np.stack(np.gradient(both, axis=(1, 2)), axis=-1).reshape(len(both), -1, 2)
    change, structure = (blocks - matches)[..., None], slopes.mT @ slopes
    fractions = np.linalg.solve(structure + 0.1 * np.eye(2), slopes.mT @ change)
    left = np.square(change - slopes @ fractions).mean(axis=(1, 2))
    left += (_NOISE_LEVELS / contrast) ** 2
    doubt = (left * _BLOCK**2 + 1)[:, None, None] * np.eye(2)
    return Flow(
        before,
        after,
        places=corners + np.float64(_BLOCK - side) / 2,
        shifts=_SHIFTS[best] + fractions[..., 0].clip(-1, 1),
        moved=left < costs[:, len(_SHIFTS) // 2] / 2,
        certainty=np.linalg.solve(structure + doubt, structure),
    )


def _blocks(picture: Grey, corners: NDArray[np.int64]) -> tuple[Grey, Grey]:
    """Returns the blocks at these top left corners, flat and normalized, and their contrasts."""
    windows = sliding_window_view(picture, (_BLOCK, _BLOCK))
    blocks = windows[corners[..., 0], corners[..., 1]].reshape(*corners.shape[:-1], -1)
    blocks -= blocks.mean(axis=-1, keepdims=True)
    contrast = np.sqrt(np.vecdot(blocks, blocks) / _BLOCK**2 + _NOISE_LEVELS**2)
    return blocks / contrast[..., None], contrast
