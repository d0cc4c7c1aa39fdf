"""The scores of a clip that need no model. docs/scores.md says what their values mean."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from clipkiln.video.analysis.camera import name_motion
from clipkiln.video.analysis.flow import Flow, Grey, flow_between
from clipkiln.video.analysis.graphics import graphic_shares
from clipkiln.video.analysis.sharpness import sharpness_of
from clipkiln.video.analysis.thumbnails import LUMA, SIDE, WHOLE, Box, Thumbnails
from clipkiln.video.timeline import FrameIndices

REVISION = 1
"""Raise this when a change gives other scores, so that clips are measured again."""

# Flow is measured over the long gap, and also over the short one where it is too fast for that.
_LONG_GAP_SECONDS, _SHORT_GAP_SECONDS, _FAST_PIXELS = 0.25, 0.06, 1.0
# How much a repeated frame may differ, in levels of 255, in any cell of 3x3 pixels. It may differ
# more right beside real movement, because a codec goes on refining a picture that stays.
_REPEAT_CELL, _REPEAT_LEVELS, _REFINED_LEVELS = 3, 2, 5


@dataclass
class _Clip:
    """A part of the picture in some of a source's frames."""

    thumbnails: Thumbnails
    frames: FrameIndices
    part: Box

    @cached_property
    def cells(self) -> tuple[slice, slice]:
        """The thumbnails' rows and columns that lie inside the part; at least one of each."""
        spans = []
        for low, high in (self.part[1::2], self.part[::2]):
            start = min(math.ceil(low * SIDE - 0.1), SIDE - 1)
            spans.append(slice(start, max(math.floor(high * SIDE + 0.1), start + 1)))
        return spans[0], spans[1]

    def luma(self, frames: FrameIndices, shared: int = 0) -> Iterator[Grey]:
        for pictures in self.thumbnails.chunks(frames, shared):
            yield pictures[:, *self.cells] @ LUMA

    @cached_property
    def flows(self) -> list[list[tuple[Flow, float]]]:
        """For each step through the clip, its one or two flows, each with its gap in seconds."""
        frames, seconds = self.frames, self.thumbnails.timeline.pts_seconds[self.frames]
        frame_gap = (seconds[-1] - seconds[0]) / (len(frames) - 1)
        long, short = (
            int(np.clip(round(gap / frame_gap), 1, len(frames) - 1))
            for gap in (_LONG_GAP_SECONDS, _SHORT_GAP_SECONDS)
        )
        steps = []
        for first in np.linspace(0, len(frames) - 1 - long, round(len(frames) / long), dtype=int):
            start, soon, later = (
                np.asarray(Image.fromarray(luma).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
                for luma in next(self.luma(frames[[first, first + short, first + long]]))
            )
            step = [(flow_between(start, later), seconds[first + long] - seconds[first])]
            if short < long and step[0][0].mean_shift > _FAST_PIXELS:
                step.append((flow_between(start, soon), seconds[first + short] - seconds[first]))
            steps.append(step)
        return steps


def _brightness(clip: _Clip) -> float:
    return float(np.concatenate([luma.mean(axis=(1, 2)) for luma in clip.luma(clip.frames)]).mean())


def _sharpness(clip: _Clip) -> float:
    chunks = clip.thumbnails.sharpness_maps(clip.frames)
    return float(np.concatenate([sharpness_of(maps[:, *clip.cells]) for maps in chunks]).mean())


def _graphic(clip: _Clip) -> float:
    frames = np.unique(clip.frames[np.linspace(0, len(clip.frames) - 1, 5, dtype=int)])
    maps = next(clip.thumbnails.sharpness_maps(frames))
    return float(graphic_shares(next(clip.luma(frames)), maps[:, *clip.cells]).mean())


def _motion(clip: _Clip) -> float:
    changes = (np.abs(np.diff(luma, axis=0)) for luma in clip.luma(clip.frames, shared=1))
    return float(np.concatenate([change.mean(axis=(1, 2)) for change in changes]).mean())


def _movement(clip: _Clip) -> float:
    speeds = [max(flow.mean_shift / seconds for flow, seconds in step) for step in clip.flows]
    return float(100 * np.mean(speeds) / SIDE)


def _frozen(clip: _Clip) -> float:
    largest = []
    for luma in clip.luma(clip.frames, shared=1):
        cells = np.diff(luma, axis=0)
        for axis in (1, 2):
            starts = np.arange(0, cells.shape[axis], _REPEAT_CELL)
            cells = np.add.reduceat(cells, starts, axis)
        largest.append(np.abs(cells).max(axis=(1, 2)) / _REPEAT_CELL**2)
    changes = np.concatenate(largest)
    beside = sliding_window_view(np.pad(changes, 1), 3).max(axis=1)
    return float(np.mean(changes <= np.clip(beside / 4, _REPEAT_LEVELS, _REFINED_LEVELS)))


def _camera(clip: _Clip) -> str:
    return name_motion(clip.flows)


_Measure = Callable[[_Clip], float | str]
_OF_PICTURES: dict[str, _Measure] = {
    "brightness": _brightness,
    "sharpness": _sharpness,
    "graphic": _graphic,
}
_OF_CHANGE: dict[str, _Measure] = {
    "motion": _motion,
    "movement": _movement,
    "frozen": _frozen,
    "camera": _camera,
}
MEASURES = (*_OF_PICTURES, *_OF_CHANGE)
TEXT_MEASURES = ("camera",)


def score(
    thumbnails: Thumbnails, frames: FrameIndices, names: Iterable[str], part: Box = WHOLE
) -> dict[str, float | str]:
    """Returns the scores of this part of these frames, for `names` among MEASURES.

    A clip of one frame gets only `brightness`, `sharpness` and `graphic`.
    """
    clip = _Clip(thumbnails, np.unique(frames), part)  # repeats that pad a clip are not stillness
    thumbnails.load(clip.frames)
    measures = _OF_PICTURES | _OF_CHANGE
    possible = [name for name in names if len(clip.frames) > 1 or name not in _OF_CHANGE]
    values = {name: measures[name](clip) for name in possible}
    return {
        name: value if isinstance(value, str) else round(value, 3) for name, value in values.items()
    }
