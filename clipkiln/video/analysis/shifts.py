"""Follows the motion of the whole picture, to tell pans from dissolves and to find slides."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

# A slide moves one picture out and another in, within this many frames.
_SLIDE_FRAMES = range(4, 62)
# How far it may miss one whole width, and its seam's strength as a share of the strongest edge's.
_MOST_SLIDE_ERROR, _LEAST_SEAM = 0.15, 0.88


def without_camera_motion(grey: Planes) -> tuple[Planes, Planes]:
    """Returns blurred pictures as rows, and the sums of the changes that no pan or zoom explains.

    Each frame's motion is one step of Lucas and Kanade's method over the whole picture.
    """
    count, height, width = grey.shape
    (blur_y, slope_y), (blur_x, slope_x) = _filters(height), _filters(width)
    rows = blur_y @ grey
    blurred = rows @ blur_x.T
    down, across = slope_y @ grey @ blur_x.T, rows @ slope_x.T
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in down.shape[1:])
    zoom = down * y[:, None] * height / width + across * x
    # The last two terms take up a change of light, which would otherwise pass for motion in part.
    terms = np.stack([down, across, zoom, blurred, np.ones_like(blurred)], axis=1)
    terms = (terms[1:] + terms[:-1]).reshape(count - 1, 5, blurred[0].size).astype(np.float64)
    blurred = blurred.reshape(count, -1)
    changes = np.diff(blurred, axis=0)[..., None]
    amounts = np.linalg.solve(terms @ terms.mT + 10 * np.eye(5), terms @ changes)
    left = (changes - terms[:, :3].mT @ amounts[:, :3]).astype(np.float32)
    return blurred, np.cumsum(np.concatenate([blurred[:1], left[..., 0]]), axis=0)


def _filters(side: int) -> tuple[Planes, Planes]:
    """Returns matrices that take every second value of a blurred line, and of its slope."""
    offsets = np.arange(side) - np.arange(1.5, side - 1.5, 2)[:, None]
    blur = np.exp(-(offsets**2) / 3)
    blur /= blur.sum(axis=1, keepdims=True)
    slope = blur * (offsets - np.vecdot(blur, offsets)[:, None]) / 1.5
    return blur.astype(np.float32), slope.astype(np.float32)


def find_slides(grey: Planes) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each stretch in which one picture pushes another out."""
    # A bright logo on a dark picture would hold every match in place, so extremes are clipped.
    means = grey.mean(axis=(1, 2), keepdims=True)
    spreads = 2 * np.abs(grey - means).mean(axis=(1, 2), keepdims=True)
    clipped = grey.clip(means - spreads, means + spreads)
    for planes in (clipped, clipped.mT):
        shifts = _shifts(planes)
        for way in (1, -1):
            yield from _slides_left(planes[..., ::way], shifts * way)


def _shifts(planes: Planes) -> Planes:
    """Returns how many pixels each picture has moved to the left since the one before."""
    width = planes.shape[2]
    reach = width // 3
    # The squared difference of each column from each column of the picture before.
    squares = np.square(planes).sum(axis=1)
    costs = squares[1:, :, None] + squares[:-1, None] - 2 * planes[1:].mT @ planes[:-1]
    offsets = np.arange(width) - np.arange(width)[:, None]
    diagonals = offsets.reshape(-1, 1) == np.arange(-reach, reach + 1)
    costs = costs.reshape(-1, width**2) @ (diagonals / diagonals.sum(axis=0)).astype(np.float32)
    best = costs[:, 1:-1].argmin(axis=1) + 1
    low, middle, high = (costs[np.arange(len(best)), best + step] for step in (-1, 0, 1))
    fraction = (low - high) / (2 * np.maximum(low + high - 2 * middle, 1))
    return np.append(0, best - reach + fraction.clip(-0.5, 0.5)).astype(np.float32)


def _slides_left(planes: Planes, shifts: Planes) -> Iterator[tuple[int, int]]:
    """A pan can also move by just one width, but only a slide has a seam that moves with it."""
    width = planes.shape[2]
    bounds = np.flatnonzero(np.diff(shifts > width / 100, prepend=False, append=False))
    for first, last in bounds.reshape(-1, 2).tolist():
        slow = shifts[first:last].max() / 4  # the shots' own pans may adjoin it
        fast = first + np.flatnonzero(shifts[first:last] > slow)
        start, end = int(fast[0]), int(fast[-1]) + 1
        travelled = np.cumsum(shifts[start:end]) / width
        if end - start not in _SLIDE_FRAMES or abs(travelled[-1] - 1) > _MOST_SLIDE_ERROR:
            continue
        if np.abs(shifts.take([start - 2, end + 1], mode="clip")).max() > 1.2 * slow:
            continue
        moving = planes[start:end]
        edges = np.sqrt(np.abs(moving[..., 2:] - moving[..., :-2])).mean(axis=1)
        seams = (1 - travelled / travelled[-1]) * width
        near = np.abs(np.arange(width - 2) + 1.5 - seams[:, None]) < 1 + width / 16
        shows = (edges * near).max(axis=1) > _LEAST_SEAM * edges.max(axis=1)
        inside = np.abs(seams / width - 0.5) < 0.4
        if shows[inside].sum() > 0.7 * inside.sum():
            yield max(0, start - 1), end + 1
