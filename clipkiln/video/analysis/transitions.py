"""Finds gradual transitions: the frames that are a mix of an earlier and a later picture.

A window of frames holds one if its two ends show unrelated pictures, the camera's motion does not
explain the change, and its middle frame is half of each. A fade is a dissolve with a blank picture.
The limits were chosen with benchmarks/cuts.py.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipkiln.video.analysis.shifts import find_slides, without_camera_motion
from clipkiln.video.analysis.thumbnails import Pictures
from clipkiln.video.analysis.wipes import jumps_of, wipe_within

Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Rows = NDArray[np.float32]
"""A row of numbers for each frame."""

# By a window's half width in frames: how far its middle may be from a blend of its ends, as a share
# of the change between them. Wider windows allow for more movement.
_WINDOWS = {1: 0.15, 2: 0.2, 3: 0.25} | dict.fromkeys((4, 6, 8, 12, 16, 24, 32, 48), 0.33)
_WIPE_WINDOWS, _MOST_WIPE_ERROR = (12, 24, 48, 96), 0.12
_MOST_GROWTH_FRAMES, _PAUSE_FRAMES = 90, 24
# These are in levels of 255, for a picture of the usual detail. They shrink with a dimmer one's.
_EDGE_CAP, _LEAST_CHANGE, _LEAST_WIPE_CHANGE, _BLANK_DETAIL = 6, 6, 25, 0.7
_USUAL_DETAIL, _MOST_GAIN = 8, 6
# The correlation of edges below which two pictures are unrelated.
_MOST_LIKENESS, _MOST_WIPE_LIKENESS = 0.35, 0.45
# The share of its detail that a picture keeps where it counts as faded out.
_MOST_FADED_DETAIL = 0.3
# The share of a window's change that the camera's motion must leave unexplained.
_LEAST_UNMOVED, _LEAST_WIPE_UNMOVED = 0.5, 0.25
# A window adds nothing if the transitions already found make this share of its change.
_MOST_KNOWN = 0.85
_GREY = np.full(3, 1 / 3, np.float32)


def find_transitions(pictures: Pictures, new: Indices) -> Flags:
    """Marks which of these consecutive frames belong to a dissolve, a fade, a wipe or a slide.

    `new` lists the frames that do not merely repeat the one before.
    """
    pictures = _without_border(pictures)
    small = _halved(pictures)
    grey, colours = small @ _GREY, small.reshape(len(small), -1)
    edges = _edges(grey)
    detail = np.abs(edges).clip(max=4 * _EDGE_CAP).mean(axis=1)
    gains = (_USUAL_DETAIL / (detail + 0.01)).clip(1, _MOST_GAIN)
    directions, jumps = edge_directions(grey, gains), jumps_of(small)
    blurred, unmoved = without_camera_motion(grey)
    changes = np.diff(blurred, axis=0, prepend=blurred[:1])

    found = np.zeros(len(pictures), bool)
    for start, end in find_slides(pictures[new, ..., 1].astype(np.float32)):
        found[new[start] : new[:end][-1] + 1] = True

    def unexplained(firsts: Indices, width: int, least_unmoved: float) -> Indices:
        """Keeps the windows whose change is due to neither the camera nor a known transition."""
        steps = blurred[firsts + width] - blurred[firsts]
        known = np.cumsum(changes * found[:, None], axis=0)
        not_moved, not_new = (
            _dot(sums[firsts + width] - sums[firsts], steps) / (_dot(steps, steps) + 1e-6)
            for sums in (unmoved, known)
        )
        return firsts.compress((not_moved > least_unmoved) & (not_new < _MOST_KNOWN))

    for width in _WIPE_WINDOWS:
        likeness = _dot(directions[: -width : width // 4], directions[width :: width // 4])
        firsts = np.flatnonzero(likeness < _MOST_WIPE_LIKENESS) * (width // 4)
        for first in unexplained(firsts, width, _LEAST_WIPE_UNMOVED).tolist():
            if wipe := wipe_within(jumps[first : first + width + 1]):
                found[max(0, first + wipe[0]) : max(0, first + wipe[1])] = True
    for half, most_error in _WINDOWS.items():
        width = 2 * half
        likeness = _dot(directions[:-width], directions[width:])
        fainter, stronger = np.sort([detail[:-width], detail[width:]], axis=0)
        faded = fainter < _MOST_FADED_DETAIL * stronger
        firsts = np.flatnonzero((likeness < _MOST_LIKENESS) | faded)
        firsts = unexplained(firsts, width, _LEAST_UNMOVED)
        windows = firsts + np.array([[0], [half], [width]])
        gain = gains[windows[::2]].min(axis=0)
        mixes = _is_mix(colours[windows], edges[windows], faded[firsts], gain, most_error)
        for first in firsts[mixes].tolist():
            start, end = _extent(unmoved, first, first + width)
            found[start:end] = True
    nearby = sliding_window_view(np.pad(gains, _PAUSE_FRAMES, "edge"), 2 * _PAUSE_FRAMES + 1)
    for start, end in runs(found | (detail * nearby.min(axis=1) < _BLANK_DETAIL)):
        found[start:end] = found[start:end].any()  # the pause within a fade
    return found


def edge_directions(grey: Rows, gains: NDArray[Any]) -> Rows:
    """Returns a row for each picture, such that the mean product of two is their likeness.

    Edges are capped, so that a logo counts for little.
    """
    rows = (_edges(grey) * gains.astype(np.float32)[:, None]).clip(-_EDGE_CAP, _EDGE_CAP)
    return np.asarray(rows / np.sqrt(_dot(rows, rows) + 1)[:, None])


def _edges(grey: Rows) -> Rows:
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _without_border(pictures: Pictures) -> Pictures:
    """Crops bars or graphics that stay while nearly all of the picture inside them changes."""
    changes = np.ptp(pictures, axis=0).max(axis=2)
    changed, inside = changes > changes.max() / 10, []
    for lines in (changed.any(axis=1), changed.any(axis=0)):
        start, end = lines.argmax(), len(lines) - lines[::-1].argmax()
        # A line beside the border may be part of it.
        inside.append(slice(start + (start > 0), end - (end < len(lines))))
    box = changed[*inside]
    is_framed = min(box.shape) >= len(changed) // 4 and box.mean() > 0.9
    return pictures[:, *inside] if is_framed else pictures


def _halved(pictures: Pictures) -> Rows:
    rows = pictures[:, :-1:2].astype(np.uint16) + pictures[:, 1::2]
    flat = rows.reshape(*rows.shape[:2], -1)  # NumPy is slow along an axis of three colours
    starts = np.arange(flat.shape[2]).reshape(-1, 3)[:-1:2]
    return np.asarray((flat[..., :-3] + flat[..., 3:]).take(starts, axis=2) * np.float32(0.25))


def _is_mix(colours: Rows, edges: Rows, faded: Flags, gain: Rows, most_error: float) -> Flags:
    """Tells which windows, given as their first, middle and last frames, are in a transition."""
    first, middle, last = colours
    step, done = last - first, middle - first
    change = np.abs(step).mean(axis=1)
    share = _dot(done, step) / (_dot(step, step) + 1 / gain**2)
    midway = np.abs(share - 0.5) < np.where(faded, 0.35, 0.18)
    blended = np.abs(done - share[:, None] * step).mean(axis=1) < most_error * change
    # A change of light, or a slow pan over a smooth picture, looks like a blend too, but only a
    # dissolve weakens the edges midway. A logo's edges never change, and are left out.
    own = edges * (np.ptp(edges, axis=0) > 0.25 * np.abs(edges[1]))
    before, between, after = np.sqrt(_dot(own, own))
    weakened = between < 0.86 * (before + share * (after - before))
    from_either = np.minimum(np.abs(done), np.abs(last - middle)).mean(axis=1)
    wiped = (from_either < _MOST_WIPE_ERROR * change) & (change * gain > _LEAST_WIPE_CHANGE)
    visible = change * gain > _LEAST_CHANGE
    return np.asarray(midway & visible & (blended & (weakened | faded) | wiped))


def _extent(pictures: Rows, first: int, last: int) -> tuple[int, int]:
    """Returns the start and end of the transition that is under way between these two frames."""
    step, middle = pictures[last] - pictures[first], (first + last) // 2
    low = max(0, first - _MOST_GROWTH_FRAMES)
    progress = pictures[low : last + _MOST_GROWTH_FRAMES] @ step / (step @ step)
    # It reaches as far as frames keep up some of the pace of its middle. The cap is for hard cuts.
    shares = progress[first - low : last - low + 1] - progress[first - low]
    frames = min(last - first, 1.6 * np.count_nonzero(np.abs(shares - 0.5) < 0.35))
    gains = np.minimum(np.diff(progress) * frames, 2) - 0.3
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


def _dot(first: Rows, second: Rows) -> NDArray[Any]:
    """Returns the mean product of each pair of rows."""
    return np.asarray(np.vecdot(first, second) / first.shape[-1])
