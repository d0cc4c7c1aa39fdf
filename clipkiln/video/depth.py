"""Stores grey pictures of 16 bits, such as depth maps, without loss, and reads them back."""

import io
from collections.abc import Iterable, Sequence
from fractions import Fraction

import av
import numpy as np
from av import VideoFrame
from av.video.stream import VideoStream
from numpy.typing import NDArray

from clipkiln.video.stored import stored_frames


def encode_deep(frames: Iterable[VideoFrame], fps: float) -> bytes:
    """Returns an MP4 of 16-bit PNG pictures, since H.264 cannot hold so many bits."""
    buffer, rate = io.BytesIO(), Fraction(fps).limit_denominator(10010)
    with av.open(buffer, "w", "mp4", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("png", rate, {"pred": "up", "compression_level": "3"})
        assert isinstance(stream, VideoStream)
        stream.codec_context.thread_count = 1
        for number, frame in enumerate(frames):
            if not number:
                stream.height, stream.width, stream.pix_fmt = frame.height, frame.width, "gray16be"
            frame.pts, frame.time_base, frame.duration = number, 1 / rate, 1
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return buffer.getvalue()


def decode_deep(mp4: bytes, positions: Sequence[int]) -> NDArray[np.uint16] | None:
    """Returns these frames as (T, H, W), or None if `encode_deep` did not write the MP4."""
    if b"\x89PNG\r\n\x1a\n" not in mp4[:64]:  # the first picture follows the two opening boxes
        return None
    levels = {at: frame.to_ndarray() for at, frame in stored_frames(mp4, set(positions))}
    return np.array([levels[position] for position in positions], np.uint16)
