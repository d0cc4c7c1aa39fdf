"""Finds gradual transitions: the frames that are a mix of an earlier and a later picture.

A window of frames holds one if its two ends show unrelated pictures, and its middle frame is half
of each. A fade is a dissolve with a blank picture. The limits were chosen with benchmarks/cuts.py.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.analysis.thumbnails import Pictures

Flags = NDArray[np.bool_]
Rows = NDArray[np.float32]
"""A row of numbers for each frame."""

# By a window's half width in frames: how far its middle may be from a blend of its ends, as a share
# of the change between them. Wider windows allow for more movement.
_WINDOWS = {1: 0.15, 2: 0.2, 3: 0.25} | dict.fromkeys((4, 6, 8, 12, 16, 24, 32, 48), 0.33)
_MOST_WIPE_ERROR = 0.12
_MOST_GROWTH_FRAMES = 90
# These are in levels of 255. Edges are capped so that a logo counts for little.
_EDGE_CAP, _LEAST_CHANGE, _LEAST_WIPE_CHANGE, _BLANK_DETAIL, _BLACK = 6, 6, 25, 0.7, 12
# The correlation of edges below which two pictures are unrelated.
_MOST_LIKENESS = 0.35
# The share of its detail that a picture keeps where it counts as faded out.
_MOST_FADED_DETAIL = 0.3


def find_transitions(pictures: Pictures) -> Flags:
    """Marks which of these consecutive frames belong to a dissolve, a fade or a wipe."""
    small = _halved_without_bars(pictures)
    grey = small @ np.full(3, 1 / 3, np.float32)
    colours = small.reshape(len(small), -1)
    edges = np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])
    detail = np.abs(edges).clip(max=4 * _EDGE_CAP).mean(axis=1)
    capped = edges.clip(-_EDGE_CAP, _EDGE_CAP)
    capped /= np.sqrt(_dot(capped, capped) + 1)[:, None]

    found = np.zeros(len(pictures), bool)
    for half, most_error in _WINDOWS.items():
        width = 2 * half
        unrelated = _dot(capped[:-width], capped[width:]) < _MOST_LIKENESS
        fainter, stronger = np.sort([detail[:-width], detail[width:]], axis=0)
        faded = fainter < _MOST_FADED_DETAIL * stronger
        firsts = np.flatnonzero(unrelated | faded)
        windows = firsts + np.array([[0], [half], [width]])
        mixes = _is_mix(colours[windows], edges[windows], faded[firsts], most_error)
        for first in firsts[mixes].tolist():
            start, end = _extent(colours, first, first + width)
            found[start:end] = True
    for start, end in runs(found | (detail < _BLANK_DETAIL)):  # the pause within a fade
        found[start:end] = found[start:end].any()
    return found


def _halved_without_bars(pictures: Pictures) -> Rows:
    """Halves the pictures, and crops the black bars that would make any two look alike."""
    cells = [pictures[:, y::2, x::2] for y in (0, 1) for x in (0, 1)]
    small: Rows = np.mean(cells, axis=0, dtype=np.float32)
    for axis in (1, 2):
        lit = np.flatnonzero(small.max(axis=0).max(axis=(2 - axis, 2)) > _BLACK)
        if len(lit) > small.shape[axis] / 3:
            small = small.take(lit[1:-1], axis)
    return small


def _is_mix(colours: Rows, edges: Rows, faded: Flags, most_error: float) -> Flags:
    """Tells which windows, given as their first, middle and last frames, are in a transition."""
    first, middle, last = colours
    step, done = last - first, middle - first
    change = np.abs(step).mean(axis=1)
    share = _dot(done, step) / (_dot(step, step) + 1)
    midway = np.abs(share - 0.5) < np.where(faded, 0.35, 0.18)
    blended = np.abs(done - share[:, None] * step).mean(axis=1) < most_error * change
    # A change of light, or a slow pan over a smooth picture, looks like a blend too, but only a
    # dissolve weakens the edges midway.
    before, between, after = np.sqrt(_dot(edges, edges))
    weakened = between < 0.9 * (before + share * (after - before))
    from_either = np.minimum(np.abs(done), np.abs(last - middle)).mean(axis=1)
    wiped = (from_either < _MOST_WIPE_ERROR * change) & (change > _LEAST_WIPE_CHANGE)
    return np.asarray(midway & (change > _LEAST_CHANGE) & (blended & (weakened | faded) | wiped))


def _extent(colours: Rows, first: int, last: int) -> tuple[int, int]:
    """Returns the start and end of the transition that is under way between these two frames."""
    step, middle = colours[last] - colours[first], (first + last) // 2
    low = max(0, first - _MOST_GROWTH_FRAMES)
    progress = colours[low : last + _MOST_GROWTH_FRAMES] @ step / (step @ step)
    # It reaches as far as frames keep up some of the window's pace. The cap is for hard cuts.
    gains = np.minimum(np.diff(progress) * (last - first), 2) - 0.3
    sides = gains[: middle - low][::-1], gains[middle - low :]
    before, after = (_reach(side, patience=1.5 + (last - first) / 24) for side in sides)
    if before + after + 1 < 0.75 * (last - first):  # a shot that merely lies between two others
        return middle, middle
    margin = 1 + (before + after) // 20  # an eased transition begins and ends too gently to see
    return max(0, middle - before - margin + 1), middle + after + margin


def _reach(gains: Rows, patience: float) -> int:
    """Counts the gains that give the best total, before it first falls back by `patience`."""
    totals = np.cumsum(np.append(0, gains))
    fallen = np.maximum.accumulate(totals) - totals > patience
    return int(totals[: fallen.argmax() or None].argmax())


def runs(flags: Flags) -> list[list[int]]:
    """Returns the start and end of each stretch of true values."""
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(bounds.reshape(-1, 2).tolist())


def _dot(one: Rows, other: Rows) -> NDArray[Any]:
    """Returns the mean product of each pair of rows."""
    return np.asarray(np.vecdot(one, other) / one.shape[-1])
