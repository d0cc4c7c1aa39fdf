"""Turns a sample's members into video and picture files. A stored one is used if it is right."""

import contextlib
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clipkiln.geometry import Geometry

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codecs are imported where they are used, since many exports only copy.

BT601 = (5, 6)
"""The two codes of the matrix that readers assume if they ignore the colour tag."""
FRAMES_AT_ONCE = 32
_RGB, _UNTAGGED, _FULL_RANGE = 0, 2, 2
_JPEG_QUALITY = 95
# An MP4's colour box: its size and type, primaries, transfer, matrix and range.
_COLOUR_BOX = re.compile(rb"\0\0\0\x13colrnclx.{5}(.)", re.DOTALL)


def video(
    members: Mapping[str, bytes], meta: Mapping[str, Any], is_copy: bool, takes_cuts: bool
) -> bytes:
    """Returns the clip as an MP4 in BT.601, with its sound if it has any.

    `is_copy` says that the MP4 may be a cut from its source. One that hides frames or has a rare
    codec is encoded, unless the trainer `takes_cuts`.
    """
    pictures = members.get("mp4")
    if not pictures or is_recoloured(pictures) or (is_copy and _is_misread(pictures, takes_cuts)):
        from clipkiln.exports import encoding

        frames = encoding.frames_of(members, meta)
        pictures = encoding.mp4(frames, meta, Geometry(tuple(meta["size"])))
    sound = members.get("audio.flac")
    return _joined({"mp4": pictures, "flac": sound}) if sound else pictures


def lengthened(mp4: bytes, seconds: float) -> bytes:
    """Adds to the length that an MP4's last track states. No frame or sample changes."""
    return _joined({"mp4": mp4}, seconds)


def is_recoloured(data: bytes) -> bool:
    """Whether the last MP4 in `data` is tagged with a matrix that an export has to convert."""
    found = _COLOUR_BOX.match(data, max(0, data.rfind(b"\0\0\0\x13colrnclx")))
    return found is not None and found[1][0] not in (*BT601, _RGB, _UNTAGGED)


def still(members: Mapping[str, bytes], meta: Mapping[str, Any]) -> tuple[str, bytes]:
    """Returns the file extension and bytes of a one-frame clip as a picture."""
    for kind in ("jpg", "png"):
        if stored := members.get(f"000.{kind}"):
            return kind, stored
    return "png", png(next(_frames(members, meta, [0])))


def jpegs(members: Mapping[str, bytes], meta: Mapping[str, Any], at: Sequence[int]) -> list[bytes]:
    """Returns the stored frames at these positions as JPEGs."""
    stored = sorted(name for name in members if name.removesuffix(".jpg").isdecimal())
    if stored:
        return [members[stored[position]] for position in at]
    import simplejpeg

    return [simplejpeg.encode_jpeg(frame, _JPEG_QUALITY) for frame in _frames(members, meta, at)]


def png(pixels: "NDArray[np.uint8]", palette: bytes = b"") -> bytes:
    from PIL import Image

    image, buffer = Image.fromarray(pixels), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _is_misread(mp4: bytes, takes_cuts: bool) -> bool:
    """Whether the MP4 is a cut that some reader would show in other frames or colours."""
    import av

    from clipkiln.video.stored import is_cut, is_plain

    if not is_cut(mp4):
        return False
    with av.open(io.BytesIO(mp4), "r", "mp4") as container:
        codec = container.streams.video[0].codec_context
        is_sd = max(codec.height, codec.width) < 1280 and min(codec.height, codec.width) <= 576
        is_bt601 = codec.colorspace in BT601 or (codec.colorspace == _UNTAGGED and is_sd)
        if not is_bt601 or codec.color_range == _FULL_RANGE:
            return True
    return not (takes_cuts or is_plain(mp4))


def _frames(
    members: Mapping[str, bytes], meta: Mapping[str, Any], at: Sequence[int]
) -> "Iterator[NDArray[np.uint8]]":
    from clipkiln.reading.members import decode_frames

    for start in range(0, len(at), FRAMES_AT_ONCE):
        yield from decode_frames(members, at[start : start + FRAMES_AT_ONCE], meta["size"])


def _joined(parts: Mapping[str, bytes], overhang_seconds: float = 0) -> bytes:
    """Copies the packets of files, given by format, into one MP4. FLAC has no delay to shift it."""
    import av

    buffer = io.BytesIO()
    with contextlib.ExitStack() as stack:
        opened = [av.open(io.BytesIO(data), "r", kind) for kind, data in parts.items()]
        opened = list(map(stack.enter_context, opened))
        options = {"fflags": "+bitexact"}
        joined = stack.enter_context(av.open(buffer, "w", "mp4", container_options=options))
        streams = [stream for container in opened for stream in container.streams]
        copies = {stream: joined.add_stream_from_template(stream) for stream in streams}
        packets = [packet for container in opened for packet in container.demux() if packet.size]
        if overhang_seconds:
            last = [packet for packet in packets if packet.stream is streams[-1]][-1]
            last.duration = (last.duration or 0) + math.ceil(overhang_seconds / last.time_base)
        for packet in packets:
            packet.stream = copies[packet.stream]
            joined.mux(packet)
    return buffer.getvalue()
