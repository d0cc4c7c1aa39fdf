"""Turns a sample's members into video and picture files. An encoded MP4 is used as it is."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codecs are imported where they are used, since most exports only copy.

_CRF = 12
_JPEG_QUALITY = 95
_FRAMES_AT_ONCE = 32


def video(members: Mapping[str, bytes], meta: Mapping[str, Any], plain_only: bool) -> bytes:
    """Returns the clip as an MP4, with its sound if it has any.

    With `plain_only`, a cut is encoded unless any decoder would show it rightly.
    """
    pictures = members.get("mp4")
    if pictures is None or (plain_only and _is_awkward_cut(pictures)):
        pictures = _encoded(members, meta)
    return _with_sound(pictures, members["audio.flac"]) if "audio.flac" in members else pictures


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


def _is_awkward_cut(mp4: bytes) -> bool:
    from clipkiln.video.stored import is_cut, is_plain

    return is_cut(mp4) and not is_plain(mp4)


def _frames(
    members: Mapping[str, bytes], meta: Mapping[str, Any], at: Sequence[int]
) -> "Iterator[NDArray[np.uint8]]":
    from clipkiln.reading.members import decode_frames

    for start in range(0, len(at), _FRAMES_AT_ONCE):
        yield from decode_frames(members, at[start : start + _FRAMES_AT_ONCE], meta["size"])


def _encoded(members: Mapping[str, bytes], meta: Mapping[str, Any]) -> bytes:
    """Encodes frames that are stored as pictures, an array or a cut, as a build would."""
    import numpy as np
    from av import VideoFrame

    from clipkiln.fields.frames import Mp4Writer, Quality
    from clipkiln.fields.members import load
    from clipkiln.geometry import Geometry
    from clipkiln.records import Record
    from clipkiln.video.plans import ClipPlan
    from clipkiln.video.scaler import scale
    from clipkiln.video.stored import stored_frames

    plan = ClipPlan(
        key="",
        record=Record(source=meta["source"], path=""),
        frame_indices=np.array(meta["frame_indices"]),
        pts_seconds=meta["pts_seconds"],
        geometry=Geometry(tuple(meta["size"])),
        fps=meta["fps"],
        colour=meta["colour"],
    )
    with tempfile.TemporaryDirectory() as scratch:
        encoder = Mp4Writer(plan, scratch, Quality(crf=_CRF))
        every = range(len(plan.frame_indices))
        if "mp4" in members:
            for _, frame in stored_frames(members["mp4"], every):
                encoder.add(scale(frame, (), plan.geometry, "yuv"))
        else:
            for pixels in _frames(members, meta, every):
                encoder.add(VideoFrame.from_ndarray(pixels, "rgb24"))
        return load(encoder.finish())["mp4"]


def _with_sound(mp4: bytes, flac: bytes) -> bytes:
    """Copies the packets of both into one MP4. FLAC has no codec delay, so nothing shifts."""
    import av

    buffer = io.BytesIO()
    with (
        av.open(io.BytesIO(mp4), "r", "mp4") as pictures,
        av.open(io.BytesIO(flac), "r", "flac") as sound,
        av.open(buffer, "w", "mp4", container_options={"fflags": "+bitexact"}) as joined,
    ):
        copies = {one: joined.add_stream_from_template(one.streams[0]) for one in (pictures, sound)}
        for container, copy in copies.items():
            for packet in container.demux():
                if packet.size:
                    packet.stream = copy
                    joined.mux(packet)
    return buffer.getvalue()
