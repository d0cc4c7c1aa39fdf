"""Areas of boxes: how much of a picture they cover, and the largest part that they leave free."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.analysis.thumbnails import WHOLE, Box

_TOUCHING = 0.005


def covered_share(boxes: Sequence[Box], part: Box = WHOLE) -> float:
    """Returns the share of `part` that lies under at least one of the boxes."""
    xs, ys, covered = _grid(boxes, part)
    areas = np.outer(np.diff(ys), np.diff(xs))
    return float(areas[covered].sum() / areas.sum()) if areas.size else 0.0


def largest_free_box(boxes: Sequence[Box], part: Box = WHOLE) -> Box:
    """Returns the largest box in `part` that overlaps no box. It is empty if they cover it all."""
    xs, ys, covered = _grid(boxes, part)
    best, best_area = (part[0], part[1], part[0], part[1]), 0.0
    for top, bottom in itertools.combinations(range(len(ys)), 2):
        free = ~covered[top:bottom].any(axis=0)
        bounds = np.flatnonzero(np.diff(free, prepend=False, append=False))
        for left, right in xs[bounds].reshape(-1, 2).tolist():
            if (area := (right - left) * (ys[bottom] - ys[top])) > best_area:
                best, best_area = (left, float(ys[top]), right, float(ys[bottom])), area
    return best


def hull(boxes: Sequence[Box]) -> Box:
    """Returns the smallest box that holds all of these."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def grown(box: Box, across: float, down: float) -> Box:
    """Returns the box with these margins at each side, as far as the picture reaches."""
    left, top, right, bottom = box
    return max(0, left - across), max(0, top - down), min(1, right + across), min(1, bottom + down)


def overlap(first: Box, second: Box) -> bool:
    return all(first[side] < second[side + 2] and second[side] < first[side + 2] for side in (0, 1))


def reaches_edge(box: Box, part: Box) -> bool:
    """Whether the box lies partly in `part`, and reaches one of its sides."""
    gaps = np.subtract(box, part) * (1, 1, -1, -1)
    return overlap(box, part) and bool(gaps.min() < _TOUCHING)


def cells_of(box: Box, shape: Sequence[int]) -> tuple[slice, slice]:
    """Returns the rows and columns of an array of this shape that the box touches."""
    (top, left), (bottom, right) = np.array([box[1::-1], box[:1:-1]]) * shape[:2]
    return slice(int(top), int(np.ceil(bottom))), slice(int(left), int(np.ceil(right)))


def _grid(
    boxes: Sequence[Box], part: Box
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
    """Cuts `part` along every box's sides, and tells which of the cells are covered."""
    clipped = np.array([part, *boxes], float).clip(part[:2] * 2, part[2:] * 2)
    xs, ys = np.unique(clipped[:, ::2]), np.unique(clipped[:, 1::2])
    covered = np.zeros((len(ys) - 1, len(xs) - 1), bool)
    for box in clipped[1:]:
        covered[slice(*ys.searchsorted(box[1::2])), slice(*xs.searchsorted(box[::2]))] = True
    return xs, ys, covered
