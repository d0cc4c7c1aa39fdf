"""The frames that an annotator is shown. Workers make them as they make a sample's members."""

from dataclasses import dataclass

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from clipkiln.fields.base import PixelField, Tap
from clipkiln.fields.members import Members
from clipkiln.geometry import Geometry
from clipkiln.store.views import View
from clipkiln.video.plans import ClipPlan

_JPEG_QUALITY = 95


@dataclass(frozen=True)
class ShownFrames(PixelField):
    """The middle frames of `count` equal parts of a clip, as JPEGs of at most `side` pixels."""

    count: int
    side: int

    def tap(self, plan: ClipPlan) -> Tap:
        frames, geometry = np.unique(plan.frame_indices), _at_source_size(plan.geometry)
        count = min(self.count, len(frames))
        factor = min(1, self.side / max(geometry.size))
        height, width = (max(1, round(side * factor)) for side in geometry.size)
        middles = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
        return Tap(frames[middles], geometry.resize(height, width))

    def encode(self, plan: ClipPlan, frames: NDArray[np.uint8]) -> Members:
        jpegs = (simplejpeg.encode_jpeg(frame, _JPEG_QUALITY) for frame in frames)
        return {f"{number:06}.jpg": jpeg for number, jpeg in enumerate(jpegs)}


def _at_source_size(stored: Geometry) -> Geometry:
    """Returns the same crop and flip without the resizes, so that one answer serves every size."""
    view, (rows, columns) = View.of(stored), stored.input_size
    if view.effects:
        return stored
    left, top, right, bottom = (
        round(edge * side) for edge, side in zip(view.part, (columns, rows) * 2, strict=True)
    )
    top, left = min(top, rows - 1), min(left, columns - 1)
    part = Geometry((rows, columns)).crop(top, left, max(1, bottom - top), max(1, right - left))
    return part.flip() if view.flipped else part
