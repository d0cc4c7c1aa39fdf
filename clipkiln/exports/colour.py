"""Tells which videos every reader shows in the right colours.

Older PyAV and OpenCV ignore an MP4's colour tag and assume BT.601. So that is the matrix which
exports use, and they tag it for the readers that do look.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av.video.codeccontext import VideoCodecContext

BT601 = (5, 6)
"""FFmpeg's two codes for that matrix."""
_RGB, _UNTAGGED, _FULL_RANGE = 0, 2, 2
# An MP4's colour box has its size and type, then the primaries, the transfer and the matrix.
_BOX_START = b"\0\0\0\x13colrnclx"
_BOX = re.compile(_BOX_START + b".{5}(.)", re.DOTALL)


def is_recoloured(mp4: bytes) -> bool:
    """Whether one of our MP4s, which end with their header, has a matrix that must be converted."""
    found = _BOX.match(mp4, max(0, mp4.rfind(_BOX_START)))
    return found is not None and found[1][0] not in (*BT601, _RGB, _UNTAGGED)


def is_assumed(codec: "VideoCodecContext") -> bool:
    """Whether a source's own stream is in limited-range BT.601. Untagged HD is BT.709."""
    short, long = sorted((codec.height, codec.width))
    is_untagged_sd = codec.colorspace == _UNTAGGED and long < 1280 and short <= 576
    return (codec.colorspace in BT601 or is_untagged_sd) and codec.color_range != _FULL_RANGE
