"""Finds out how a video ends: how long its last frame lasts, and if that frame may be cut off."""

from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from clipkiln import files
from clipkiln.video.packets import NO_TIME, Packets, is_format

_TS_PACKET_BYTES, _TS_SYNC, _TS_HAS_PADDING = 188, 0x47, 0x20
_TS_CLOCK_BYTES, _TS_HAS_CLOCK = 7, 0x10
_MOST_TAIL_BYTES = 8_000_000


def stated_last_seconds(stream: VideoStream, packets: Packets) -> float:
    """Returns the length that the container states for the last frame, or 0."""
    container, tick = stream.container, float(stream.time_base or 1)
    last = int(np.where(packets.hidden, NO_TIME, packets.pts).argmax())
    start, stated = int(packets.pts[last]) * tick, int(packets.duration[last]) * tick
    if not (is_format(container, "mov") and stream.codec_context.reorder_depth):
        return stated
    # MP4 states lengths in decoding order, so with B-frames this one may be another frame's.
    stream_end = ((stream.start_time or 0) + (stream.duration or 0)) * tick
    whole = cast(InputContainer, container)
    file_end = ((whole.start_time or 0) + (whole.duration or 0)) / av.time_base
    return stream_end - start if stream_end > start else min(stated, file_end - start)


def last_frame_seconds(times: NDArray[np.float64], stated: float, frame_rate: float) -> float:
    """Returns how long the last frame is shown. `stated` is the container's figure, or 0."""
    if len(times) < 2:
        return 1 / frame_rate
    gaps = np.diff(times)
    # Muxers round this figure, and some write a single tick where they do not know it.
    seconds = max(stated, float(np.sort(gaps)[len(gaps) // 10]))
    return float(gaps[-1]) if abs(seconds / gaps[-1] - 1) < 0.25 else seconds


def may_stop_in_mid_picture(path: str, stream_id: int, last_position: int) -> bool:
    """Whether an MPEG-TS file's last picture, which starts at this byte, may be incomplete.

    A whole picture nearly always ends in a transport packet that is filled up with padding.
    """
    with files.open_binary(path) as file:
        file.seek(max(last_position, 0))
        tail = file.read(_MOST_TAIL_BYTES)
    lead = 0 if tail[:1] == bytes([_TS_SYNC]) else 4  # M2TS puts a time before each packet
    starts = range(lead, len(tail) - _TS_PACKET_BYTES + 1, _TS_PACKET_BYTES + lead)
    own = [at for at in starts if int.from_bytes(tail[at + 1 : at + 3]) & 0x1FFF == stream_id]
    if not own or not tail[own[-1] + 3] & _TS_HAS_PADDING:
        return True
    length, flags = tail[own[-1] + 4 : own[-1] + 6]
    return length == _TS_CLOCK_BYTES and bool(flags & _TS_HAS_CLOCK)  # a clock, and no padding
