"""Measures how sharp a whole frame is, which its thumbnail cannot show."""

from typing import cast

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from clipkiln.geometry import Geometry
from clipkiln.video.scaler import scale

_GRID_LINES, _REFERENCE_SIDE = 64, 360
_LUMA_FIRST = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p", "nv12")


def frame_sharpness(frame: VideoFrame) -> float:
    """Returns the 95th percentile of the size of the luma's Laplacian, in levels of 255.

    It is taken at a grid of points, as every pixel would cost more than decoding. Its neighbours
    are a 360th of the shorter side away, so that large frames compare with small ones.
    """
    height, width = frame.height, frame.width
    reach = max(1, round(min(height, width) / _REFERENCE_SIDE))
    if min(height, width) <= 2 * reach:
        return 0
    gain = 1.0
    if frame.format.name not in _LUMA_FIRST:
        frame = scale(frame, (), Geometry((height, width)), "gray")
    elif frame.color_range != ColorRange.JPEG:
        gain = 255 / 219
    luma = np.frombuffer(cast(bytes, frame.planes[0]), np.uint8).reshape(height, -1)
    # Odd steps keep the grid from lining up with a codec's blocks.
    down, across = height // _GRID_LINES | 1, width // _GRID_LINES | 1
    centre, *neighbours = (
        luma[reach + y : height - reach + y : down, reach + x : width - reach + x : across]
        for y, x in ((0, 0), (-reach, 0), (reach, 0), (0, -reach), (0, reach))
    )
    sizes = np.abs(sum(neighbours, centre * np.int16(-4))).ravel()
    rank = len(sizes) * 95 // 100
    return gain * float(np.partition(sizes, rank)[rank])
