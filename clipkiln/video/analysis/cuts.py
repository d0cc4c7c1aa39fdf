"""Finds where scenes change: hard cuts, and transitions such as dissolves, fades and wipes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipkiln.util.heartbeat import beat
from clipkiln.video.analysis.thumbnails import Pictures, Thumbnails
from clipkiln.video.analysis.transitions import Flags, edge_directions, find_transitions, runs
from clipkiln.video.timeline import FrameIndices, Timeline

REVISION = 3
"""Raise this when a change finds other cuts, so that datasets of scenes are planned again."""

# A long source is looked at in blocks, each with enough of its neighbours to hold a transition.
BLOCK_FRAMES, CONTEXT_FRAMES = 1536, 192
_NEIGHBOURS = 5
_FLASH_FRAMES, _FLASH_LEVELS, _FLASH_CHANGE = 8, 6, 8.0
# A picture that is held for up to this many frames is one drawing of an animation.
_MOST_HELD_FRAMES, _REPEAT_SHARE, _REPEAT_CHANGE = 6, 0.15, 0.5
# Changes are scaled up to those of a full picture with this contrast, in levels of 255.
_USUAL_CONTRAST, _MOST_GAIN, _LEAST_AREA = 40, 10, 0.15
# The correlations of edges between which a change is scaled up in part.
_UNRELATED, _RELATED = 0.3, 0.55
_LEAST_STRENGTH = 0.3

Changes = NDArray[np.float32]
"""A column for each frame: how strongly it looks like a cut, and 1 if it is in a transition."""


def measure_changes(examined: Callable[[int, int], Changes], first: int, last: int) -> Changes:
    """Measures each frame from `first` to `last`, whatever the threshold, with `examine`."""
    blocks = []
    for start in range(first, last + 1, BLOCK_FRAMES):
        lead = min(start - first, CONTEXT_FRAMES)
        changes = examined(start - lead, min(start + BLOCK_FRAMES + CONTEXT_FRAMES, last + 1))
        blocks.append(changes[:, lead : lead + BLOCK_FRAMES])
    return np.concatenate(blocks, axis=1)


def examine(thumbnails: Thumbnails, start: int, end: int) -> Changes:
    """Measures the frames from `start` up to `end`, as if the source had no others."""
    beat()
    return _examine(np.concatenate(list(thumbnails.chunks(np.arange(start, end)))))


def with_cuts(
    timeline: Timeline, frames: FrameIndices, changes: Changes, threshold: float
) -> Timeline:
    """Selects these frames of the source's timeline, and marks their cuts and transitions.

    `changes` covers every frame of the source from the first of them to the last.
    """
    cuts, transitions = changes[0] >= threshold, changes[1] > 0
    cuts[1:] |= transitions[1:] != transitions[:-1]
    chosen = frames - frames[0]
    cuts = np.diff(np.cumsum(cuts)[chosen], prepend=0) > 0
    return replace(timeline.select(frames), cuts=cuts, transitions=transitions[chosen])


def find_cuts(thumbnails: Thumbnails, frames: FrameIndices, threshold: float) -> Timeline:
    """Returns the timeline of these frames, with its cuts and transitions."""
    thumbnails.load(np.arange(frames[0], frames[-1] + 1))
    changes = measure_changes(partial(examine, thumbnails), frames[0], frames[-1])
    return with_cuts(thumbnails.timeline, frames, changes, threshold)


def _examine(pictures: Pictures) -> Changes:
    """Measures consecutive frames, with the flashes taken out."""
    flashes = _flashes(pictures, _FLASH_CHANGE)
    steady = pictures[~flashes]
    steps = np.append(np.float32(0), _change(steady[:-1], steady[1:]))
    new = np.flatnonzero(~_repeats(steps))
    cuts, transitions = changes = np.zeros((2, len(pictures)), np.float32)
    cuts[np.flatnonzero(~flashes)[new]] = _cut_strengths(steady[new], steps[new])
    cuts[1:] *= ~flashes[:-1]
    transitions[:] = find_transitions(steady, new)[np.cumsum(~flashes) - 1]
    return changes


def _repeats(steps: NDArray[np.float32]) -> Flags:
    """Marks the frames that briefly hold a picture between two changes, as animation does."""
    reach = _MOST_HELD_FRAMES - 1
    largest = sliding_window_view(np.pad(steps, reach), reach).max(axis=1)
    lesser = np.minimum(largest[: len(steps)], largest[reach + 1 :])
    return np.asarray(steps < np.minimum(_REPEAT_SHARE * lesser, _REPEAT_CHANGE))


def _cut_strengths(pictures: Pictures, steps: NDArray[np.float32]) -> NDArray[np.float32]:
    # A comparison with the change before alone would miss the end of a one-frame shot. The
    # fourth largest change around passes over this cut and two others.
    around = sliding_window_view(np.pad(steps, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    usual = np.sort(around)[:, -4]
    strengths: NDArray[np.float32] = steps - usual
    for index in np.flatnonzero(strengths > np.maximum(_LEAST_STRENGTH, usual / 2)).tolist():
        strengths[index] *= _gain(pictures[index - 1 : index + 1])
    return strengths


def _gain(pair: Pictures) -> float:
    """Returns the factor that makes up for two pictures' low contrast and small area.

    It is 1 if they show the same scene, so that noise or a new subtitle never becomes a cut.
    """
    both = pair.astype(np.float32)
    change = np.abs(both[0] - both[1])
    for axis in (1, 2):
        lines = change.mean(axis=(2 - axis, 2))
        changed = np.flatnonzero(lines >= lines.max() / 16)
        both = both.take(np.arange(changed[0], changed[-1] + 1), axis)
    area = both[0].size / change.size
    if area < _LEAST_AREA:
        return 1
    inner = both[:, 1:-1, 1:-1]
    deviations = inner - np.median(inner, axis=(1, 2), keepdims=True)
    contrast = np.abs(deviations).mean(axis=(1, 2, 3))
    gain = np.clip(_USUAL_CONTRAST / (contrast.max() + 0.1), 1, _MOST_GAIN)
    edges = edge_directions(inner.mean(axis=3), np.full(2, gain))
    # A jolt of the camera moves the edges, but leaves the light and dark parts about in place.
    layout = np.sign(deviations.sum(axis=3))
    likeness = max(np.mean(edges[0] * edges[1]), np.mean(layout[0] * layout[1]) - 0.15)
    return float(np.interp(likeness, [_UNRELATED, _RELATED], [gain / area, 1]))


def _flashes(pictures: Pictures, threshold: float) -> Flags:
    """Marks the frames that light up suddenly and briefly, after which the same scene goes on."""
    levels = pictures.reshape(len(pictures), -1).mean(axis=1, dtype=np.float32)
    # A morphological opening: the brightness without its peaks of up to _FLASH_FRAMES frames.
    lows = sliding_window_view(np.pad(levels, _FLASH_FRAMES, "edge"), _FLASH_FRAMES + 1).min(axis=1)
    excess = levels - sliding_window_view(lows, _FLASH_FRAMES + 1).max(axis=1)
    flashes = np.zeros(len(pictures), bool)
    for start, end in runs(excess > _FLASH_LEVELS):
        gap, peak = end - start + 1, start + excess[start:end].argmax()
        around = pictures.take([start - 1 - gap, start - 1, end, end + gap], axis=0, mode="clip")
        earlier, across, later = _change(around[:-1], around[1:])
        # The top of a fade through white has slopes at both sides, which lead further down.
        slopes = around[1:3].mean() - around[::3].mean()
        sudden = np.abs(np.diff(levels[start - 1 : end + 1])).max() > 0.4 * excess[peak] > slopes
        # A frame of another, brighter shot is darker in places.
        only_lit = np.mean(pictures[peak] + 16.0 < around[1:3].min(axis=0)) < 0.05
        if sudden and only_lit:
            flashes[start:end] = (across - max(earlier, later)) * _gain(around[1:3]) < threshold
    return flashes


def _change(before: Pictures, after: Pictures) -> NDArray[np.float32]:
    """Returns the mean difference of each pair of pictures, in percent of full scale."""
    difference = np.maximum(before, after) - np.minimum(before, after)
    return np.asarray(difference.mean(axis=(1, 2, 3), dtype=np.float32) * 100 / 256)
