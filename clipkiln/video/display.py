"""How a stored frame is meant to be shown: turned, mirrored, stretched, SDR or HDR."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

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
BT709, BT470, BT601, BT2020 = 1, 5, 6, 9
KNOWN_MATRICES = (BT709, BT470, BT601, BT2020, 4, 7, 8, 10)
# Encoders and models round their sizes, as from 854x480 to 848x480.
_ASPECT_TOLERANCE = 0.02
Alpha = Literal["opaque", "transparent"] | None
"""What a frame's alpha channel holds, if it has one."""


class Layout(NamedTuple):
    """How a frame is stored."""

    height: int
    width: int
    pixel_aspect: Fraction | None
    interlaced: bool

    @classmethod
    def of(cls, frame: VideoFrame, pixel_aspect: Fraction | None) -> "Layout":
        return cls(frame.height, frame.width, pixel_aspect, bool(frame.interlaced_frame))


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


def is_deep(frame: VideoFrame) -> bool:
    """Whether the frame is grey with 9 to 16 bits."""
    components = frame.format.components
    return len(components) == 1 and 8 < components[0].bits <= 16


def is_untagged_hd(frame: VideoFrame) -> bool:
    """Whether players would take the frame as BT.709 because of its size alone."""
    short, long = sorted((frame.height, frame.width))
    return (
        (long >= 1280 or short > 576)
        and frame.colorspace not in KNOWN_MATRICES
        and frame.color_trc not in HDR_TRANSFERS
        and len(frame.format.components) > 2
        and not frame.format.is_rgb
    )


def same_aspect(size: Size, other: Size) -> bool:
    return abs(size[1] / size[0] / (other[1] / other[0]) - 1) <= _ASPECT_TOLERANCE


def displayed_sizes(
    layouts: Sequence[Layout], container_aspect: Fraction | None, filters: tuple[str, ...]
) -> NDArray[np.int64]:
    """Returns each layout's size, upright and with square pixels, shaped (N, 2).

    A layout that only changes the resolution gets the first size that had its aspect.
    """
    if len({layout.pixel_aspect or 1 for layout in layouts}) > 1:
        container_aspect = None  # the container can state only one
    sizes: list[Size] = []
    for layout in layouts:
        width = max(1, round(layout.width * (container_aspect or layout.pixel_aspect or 1)))
        size = turned((layout.height, width), filters)
        sizes.append(next((earlier for earlier in sizes if same_aspect(earlier, size)), size))
    return np.array(sizes, np.int64)
