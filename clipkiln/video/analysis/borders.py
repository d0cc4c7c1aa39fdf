"""Finds the black borders around a clip's picture."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from clipkiln.geometry import CropStep
from clipkiln.video.analysis.boxes import cells_of
from clipkiln.video.analysis.thumbnails import Box, Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

_BORDER_FRAMES, _BORDER_SIDE = 4, 640
# A line is border if it is this dark on average, and has no pixel brighter than codecs' ringing.
_BLACK_MEAN, _BLACK_PEAK = 10, 64


def find_pictures(
    source: Source, thumbnails: Thumbnails, clips: Sequence[FrameIndices], hidden: Sequence[Box]
) -> list[CropStep]:
    """Finds each clip's picture: the box inside the black borders that its frames share.

    The `hidden` boxes count as black.
    """
    height, width = source.timeline.size
    shrink = _shrink(thumbnails)
    small = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    looked_at = [clip[np.linspace(0, len(clip) - 1, _BORDER_FRAMES, dtype=int)] for clip in clips]
    framed = [bool(hidden) or may_be_framed(thumbnails, frames) for frames in looked_at]
    lit = {}
    for index, picture in thumbnails.pictures(np.array(looked_at)[framed], small):
        luma = np.array(Image.fromarray(picture).convert("F"))
        for box in hidden:
            luma[cells_of(box, small)] = 0
        lit[index] = [(luma.mean(a) > _BLACK_MEAN) | (luma.max(a) > _BLACK_PEAK) for a in (1, 0)]
    boxes = [CropStep(0, 0, height, width)] * len(clips)
    for number in np.flatnonzero(framed):
        frames = looked_at[number]
        (top, bottom), (left, right) = (
            _extent(np.any([lit[index][axis] for index in frames.tolist()], axis=0), side)
            for axis, side in enumerate((height, width))
        )
        boxes[number] = CropStep(top, left, bottom - top, right - left)
    return boxes


def may_be_framed(thumbnails: Thumbnails, frames: FrameIndices) -> bool:
    """False if a known frame's rim stays lit even when it is averaged with black lines."""
    return thumbnails.brightest_rim(frames) < 1.5 * _BLACK_MEAN / _shrink(thumbnails)


def _shrink(thumbnails: Thumbnails) -> float:
    return min(1.0, _BORDER_SIDE / max(thumbnails.timeline.size))


def _extent(lit: NDArray[np.bool_], side: int) -> tuple[int, int]:
    """Returns where the picture begins and ends along one axis, which has `side` pixels."""
    lines = np.flatnonzero(lit)
    if not len(lines) or lines[-1] - lines[0] < len(lit) / 4:
        return 0, side  # a dark scene, not a framed one
    first, last = int(lines[0]), int(lines[-1]) + 1
    if len(lit) < side:  # a shrunken line at the edge may be part border
        first, last = first + 1 if first else 0, last - 1 if last < len(lit) else last
    begin, end = -(-first * side // len(lit)), last * side // len(lit)
    return (begin, end) if begin < end else (0, side)
