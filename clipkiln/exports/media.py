"""Turns a sample's members into video and picture files. A stored one is used if it is right."""

import contextlib
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from clipkiln.exports.colour import is_assumed, is_recoloured
from clipkiln.geometry import Geometry

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codecs are imported where they are used, since many exports only copy.

_JPEG_QUALITY = 95
_DEEP_PNG = re.compile(rb"\x89PNG.{8}IHDR.{8}\x10", re.DOTALL)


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


def paired(kind: str, data: bytes, meta: Mapping[str, Any]) -> bytes:
    """Returns paired media as trainers can read them: in 8 bits, and a video in BT.601.

    A depth map is stored as 16-bit PNGs, which Pillow would clip to white on converting to RGB.
    """
    is_deep = _DEEP_PNG.search(data, 0, 256) is not None
    if kind == "mp4" and (is_deep or is_recoloured(data)):
        from clipkiln.exports import encoding

        frames = encoding.frames_of({"mp4": data}, meta)
        return encoding.mp4(frames, meta, Geometry(tuple(meta["size"])))
    if is_deep:
        import numpy as np
        from PIL import Image

        grey = (np.asarray(Image.open(io.BytesIO(data), formats=["PNG"])) >> 8).astype(np.uint8)
        return png(np.dstack([grey] * 3))
    return data


def lengthened(mp4: bytes, seconds: float) -> bytes:
    """Adds to the length that an MP4's last track states. No frame or sample changes."""
    return _joined({"mp4": mp4}, seconds)


def still(members: Mapping[str, bytes], meta: Mapping[str, Any]) -> tuple[str, bytes]:
    """Returns the file extension and bytes of a one-frame clip as a picture."""
    for kind in ("jpg", "png"):
        if stored := members.get(f"000.{kind}"):
            return kind, stored
    from clipkiln.exports.encoding import arrays_of

    return "png", png(next(arrays_of(members, meta, [0])))


def jpegs(members: Mapping[str, bytes], meta: Mapping[str, Any], at: Sequence[int]) -> list[bytes]:
    """Returns the stored frames at these positions as JPEGs."""
    stored = sorted(name for name in members if name.removesuffix(".jpg").isdecimal())
    if stored:
        return [members[stored[position]] for position in at]
    import simplejpeg

    from clipkiln.exports.encoding import arrays_of

    return [simplejpeg.encode_jpeg(frame, _JPEG_QUALITY) for frame in arrays_of(members, meta, at)]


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
        if not is_assumed(container.streams.video[0].codec_context):
            return True
    return not (takes_cuts or is_plain(mp4))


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
