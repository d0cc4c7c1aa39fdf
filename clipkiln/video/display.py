"""How a stored frame is meant to be shown: turned, mirrored, stretched, SDR or HDR."""

from fractions import Fraction
from typing import Literal

import numpy as np
from av import VideoFrame

from clipkiln.geometry import Size

# By the signs of the display matrix's entries a, b, c and d.
_ORIENTATIONS = {
    (1, 0, 0, 1): (),
    (-1, 0, 0, 1): ("hflip",),
    (1, 0, 0, -1): ("vflip",),
    (-1, 0, 0, -1): ("hflip", "vflip"),
    (0, 1, -1, 0): ("transpose=clock",),
    (0, -1, 1, 0): ("transpose=cclock",),
    (0, 1, 1, 0): ("transpose=cclock_flip",),
    (0, -1, -1, 0): ("transpose=clock_flip",),
}
HDR_TRANSFERS = {16: "pq", 18: "hlg"}
Alpha = Literal["opaque", "transparent"] | None
"""What a frame's alpha channel holds, if it has one."""


def orientation(frame: VideoFrame) -> tuple[str, ...]:
    """Returns the FFmpeg filters that turn `frame` upright, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(np.int64)
    entries[[1, 2] if abs(entries[0]) >= abs(entries[1]) else [0, 3]] = 0
    a, b, c, d = np.sign(entries).tolist()
    return _ORIENTATIONS.get((a, b, c, d), ())


def has_alpha(frame: VideoFrame) -> bool:
    return len(frame.format.components) in (2, 4)


def alpha(frame: VideoFrame) -> Alpha:
    if not has_alpha(frame):
        return None
    levels = frame.reformat(format="rgba", threads=1).to_ndarray()[..., 3]
    return "transparent" if levels.min() < 255 else "opaque"


def turned(size: Size, filters: tuple[str, ...]) -> Size:
    return (size[1], size[0]) if any(name.startswith("transpose") for name in filters) else size


def displayed_size(frame: VideoFrame, pixel_aspect: Fraction | None) -> Size:
    width = max(1, round(frame.width * (pixel_aspect or 1)))
    return turned((frame.height, width), orientation(frame))
