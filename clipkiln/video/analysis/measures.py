"""The scores of a clip that need no model. docs/scenes.md says what their numbers mean."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clipkiln.video.analysis.flow import mean_shift
from clipkiln.video.analysis.thumbnails import LUMA, SIDE, Thumbnails, cell_means
from clipkiln.video.timeline import FrameIndices

# Movement is measured over the long gap, or over the short one where it is too fast for that.
_LONG_GAP_SECONDS, _SHORT_GAP_SECONDS, _FAST_PIXELS = 0.25, 0.06, 1.0
# How much a repeated frame may differ, in levels of 255, in any of 16x16 cells. It may differ more
# right beside real movement, because a codec goes on refining a picture that stays.
_REPEAT_CELLS, _REPEAT_LEVELS, _REFINED_LEVELS = 16, 2, 5


def _brightness(thumbnails: Thumbnails, frames: FrameIndices) -> float:
    total = sum((pictures @ LUMA).sum(dtype=float) for pictures in thumbnails.chunks(frames))
    return float(total / len(frames) / SIDE**2)


def _sharpness(thumbnails: Thumbnails, frames: FrameIndices) -> float:
    return float(thumbnails.sharpness(frames).mean())


def _motion(thumbnails: Thumbnails, frames: FrameIndices) -> float:
    changes = (np.diff(pictures @ LUMA, axis=0) for pictures in thumbnails.chunks(frames, shared=1))
    total = sum(np.abs(change).sum(dtype=float) for change in changes)
    return float(total / (len(frames) - 1) / SIDE**2)


def _movement(thumbnails: Thumbnails, frames: FrameIndices) -> float:
    seconds = thumbnails.timeline.pts_seconds[frames]
    frame_gap = (seconds[-1] - seconds[0]) / (len(frames) - 1)
    long, short = (
        int(np.clip(round(gap / frame_gap), 1, len(frames) - 1))
        for gap in (_LONG_GAP_SECONDS, _SHORT_GAP_SECONDS)
    )
    speeds = []
    for first in np.linspace(0, len(frames) - 1 - long, round(len(frames) / long), dtype=int):
        start, soon, later = next(thumbnails.chunks(frames[[first, first + short, first + long]]))
        shift = mean_shift(start @ LUMA, later @ LUMA)
        speed = shift / (seconds[first + long] - seconds[first])
        if shift > _FAST_PIXELS and short < long:
            shift = mean_shift(start @ LUMA, soon @ LUMA)
            speed = max(speed, shift / (seconds[first + short] - seconds[first]))
        speeds.append(speed)
    return float(100 * np.mean(speeds) / SIDE)


def _frozen(thumbnails: Thumbnails, frames: FrameIndices) -> float:
    cells = [cell_means(pictures @ LUMA, _REPEAT_CELLS) for pictures in thumbnails.chunks(frames)]
    changes = np.abs(np.diff(np.concatenate(cells), axis=0)).max(axis=(1, 2))
    beside = sliding_window_view(np.pad(changes, 1), 3).max(axis=1)
    return float(np.mean(changes <= np.clip(beside / 4, _REPEAT_LEVELS, _REFINED_LEVELS)))


_Measure = Callable[[Thumbnails, FrameIndices], float]
_OF_PICTURES: dict[str, _Measure] = {"brightness": _brightness, "sharpness": _sharpness}
_OF_CHANGE: dict[str, _Measure] = {"motion": _motion, "movement": _movement, "frozen": _frozen}
MEASURES = (*_OF_PICTURES, *_OF_CHANGE)


def score(thumbnails: Thumbnails, frames: FrameIndices, names: Iterable[str]) -> dict[str, float]:
    """Returns the scores of the clip with these frames, for `names` among MEASURES.

    A clip of one frame gets no `motion`, `movement` or `frozen`.
    """
    frames = np.unique(frames)  # the repeats that pad a short clip are not stillness
    thumbnails.load(frames)
    measures = _OF_PICTURES | _OF_CHANGE
    possible = [name for name in names if len(frames) > 1 or name not in _OF_CHANGE]
    return {name: round(measures[name](thumbnails, frames), 3) for name in possible}
