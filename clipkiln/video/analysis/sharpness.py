"""Measures what a thumbnail cannot show: how sharp a frame is, and how bright its rim."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from clipkiln.geometry import Geometry
from clipkiln.video.display import HDR_TRANSFERS
from clipkiln.video.scaler import scale

_REFERENCE_SIDE, _VIDEO_BLACK = 360, 16
_LUMA_FIRST = ("yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p", "nv12")
# What each of FFmpeg's orientation filters does to an array.
_TURNS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "hflip": np.fliplr,
    "vflip": np.flipud,
    "transpose=clock": lambda grid: np.rot90(grid, -1),
    "transpose=cclock": np.rot90,
    "transpose=cclock_flip": np.transpose,
    "transpose=clock_flip": lambda grid: np.rot90(grid, 2).T,
}


def sharpness_map(frame: VideoFrame, orientation: tuple[str, ...], side: int) -> NDArray[np.uint8]:
    """Samples the size of the luma's Laplacian once in each cell of an upright square grid.

    A point's neighbours are a 360th of the shorter side away, so that large frames compare with
    small ones. To fit in a byte, each size is stored as eight times its square root.
    """
    height, width = frame.height, frame.width
    reach = max(1, round(min(height, width) / _REFERENCE_SIDE))
    if min(height, width) <= 2 * reach:
        return np.zeros((side, side), np.uint8)
    gain = 1.0
    if frame.format.name not in _LUMA_FIRST or frame.color_trc in HDR_TRANSFERS:
        sparse = Geometry((height, width)).resize(height // reach, width // reach, "nearest")
        frame, reach = scale(frame, (), sparse, "gray"), 1
    elif frame.color_range != ColorRange.JPEG:
        gain = 255 / 219
    luma = np.frombuffer(cast(bytes, frame.planes[0]), np.uint8)
    points = _points(frame.height, frame.width, len(luma) // frame.height, reach, side)
    centre, above, below, left, right = luma.take(points).astype(np.int16)
    sizes = np.abs(above + below + left + right - 4 * centre)
    for name in orientation:
        sizes = _TURNS[name](sizes)
    return np.asarray(_as_bytes(gain).take(sizes), np.uint8)


def rim_brightness(frame: VideoFrame) -> int:
    """Returns a lower bound on the mean luma of each of a frame's four outermost lines."""
    if frame.format.name not in _LUMA_FIRST or frame.color_trc in HDR_TRANSFERS:
        return 0
    plane = np.frombuffer(cast(bytes, frame.planes[0]), np.uint8)
    luma = plane.reshape(frame.height, -1)[:, : frame.width]
    lines = luma[0], luma[-1], luma[:, 0], luma[:, -1]
    return max(0, min(int(line.sum()) // len(line) for line in lines) - _VIDEO_BLACK)


def sharpness_of(maps: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Returns the 95th percentile of each frame's map, in levels of 255."""
    values = maps.reshape(len(maps), -1)
    rank = values.shape[1] * 95 // 100
    return np.asarray((np.partition(values, rank)[:, rank] / 8) ** 2)


@functools.cache
def _as_bytes(gain: float) -> NDArray[np.uint8]:
    """Returns the byte that stands for each possible size of the Laplacian."""
    sizes = np.arange(4 * 255 + 1, dtype=np.float32) * np.float32(gain)
    return np.asarray((8 * np.sqrt(sizes) + 0.5).clip(max=255), np.uint8)


@functools.lru_cache(maxsize=8)
def _points(height: int, width: int, row_bytes: int, reach: int, side: int) -> NDArray[np.int64]:
    """Returns the offsets of one point in each cell, and then those of its four neighbours."""
    rows, columns = np.indices((side, side))
    # Each point has its own place in its cell, so that the grid cannot line up with codec blocks.
    y = reach + ((rows + columns * 0.618 % 1) / side * (height - 2 * reach)).astype(np.int64)
    x = reach + ((columns + rows * 0.618 % 1) / side * (width - 2 * reach)).astype(np.int64)
    steps = reach * np.array([0, -row_bytes, row_bytes, -1, 1])
    return np.asarray(y * row_bytes + x + steps[:, None, None])
