"""Finds wipes by their front: each point changes suddenly, a moment after its neighbour does."""

import functools

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

_LEAST_FRAMES = 4
# A point's largest change, as a multiple of all points' and of its own usual change.
_LEAST_PEAK, _LEAST_SUDDENNESS = 0.15, 3.6
# The share of the points that must change as the front passes them.
_LEAST_FITTING = 0.6


def jumps_of(pictures: Planes) -> Planes:
    """Returns how much each point of these colour pictures changes around each frame."""
    steps = np.abs(np.diff(pictures, axis=0, prepend=pictures[:1])) @ np.ones(3, np.float32)
    jumps = 2 * steps
    jumps[1:] += steps[:-1]
    jumps[:-1] += steps[1:]
    return np.asarray(jumps)


def wipe_within(jumps: Planes) -> tuple[int, int] | None:
    """Returns the start and end of a wipe that fills most of the picture in these frames.

    The moments at which the points change most must lie on a smooth surface, as they do for a
    straight or a round front. Moving subjects spoil only some of the points. The wipe may
    begin before the first frame, or end after the last.
    """
    peaks = jumps.max(axis=0)
    everywhere = np.mean(peaks > _LEAST_PEAK * peaks.mean()) > 0.75
    sudden = np.mean(peaks > _LEAST_SUDDENNESS * jumps.mean(axis=0)) > 0.5
    if not (everywhere and sudden):
        return None
    moments = jumps.argmax(axis=0).ravel()
    low, high = np.sort(moments)[[len(moments) // 4, -len(moments) // 4]]
    if high - low < _LEAST_FRAMES / 2:
        return None
    terms = _quadratic_terms(*jumps.shape[1:])
    weights, tolerance = np.ones(len(moments)), 1 + (high - low) / 12
    for scale in (4, 2, 1, 1, 1):
        weighted = terms.T * weights
        fitted = terms @ np.linalg.solve(weighted @ terms + 1e-6 * np.eye(6), weighted @ moments)
        weights = 1 / (1 + ((moments - fitted) / tolerance / scale) ** 2) ** 2
    fitting = np.abs(moments - fitted) < tolerance
    if fitting.mean() < _LEAST_FITTING:
        return None
    # In a cut with some motion beside it, most points change at the same moment.
    if np.bincount(moments[fitting]).max() > 0.35 * fitting.sum():
        return None
    start, end = fitted.min(), fitted.max()
    margin = 1 + (end - start) / 20
    return int(max(-len(jumps), start - margin)), int(min(2 * len(jumps), end + margin + 1))


@functools.lru_cache(maxsize=8)
def _quadratic_terms(height: int, width: int) -> NDArray[np.float64]:
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].reshape(2, -1)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
