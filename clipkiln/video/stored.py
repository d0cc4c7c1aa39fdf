"""Reads the MP4s that samples hold: those that we encoded, and those cut from their sources."""

import io
from collections.abc import Collection, Iterator
from typing import Any

import av
from av import VideoFrame
from av.container import InputContainer
from av.packet import Packet

from clipkiln.video.decoder import SKIPPING_CODECS, unhidden
from clipkiln.video.packets import damaged

CUT_MARK = b"\0\0\0\x14freeclipkiln cut"
"""An MP4 box that players skip, with which every cut ends."""


def is_cut(mp4: bytes) -> bool:
    """Whether the MP4 holds its source's own packets, and not our encoder's."""
    return mp4.endswith(CUT_MARK)


def is_plain(mp4: bytes) -> bool:
    """Whether any decoder shows it rightly: 8-bit 4:2:0 H.264, in closed GOPs, nothing hidden."""
    with av.open(io.BytesIO(mp4), "r", "mp4") as container:
        codec = container.streams.video[0].codec_context
        if (codec.name, codec.pix_fmt) != ("h264", "yuv420p"):
            return False
        key_time = 0
        for packet in _packets(container):
            key_time = (packet.pts or 0) if packet.is_keyframe else key_time
            if packet.is_discard or (packet.pts or 0) < key_time:
                return False
    return True


def stored_frames(mp4: bytes, positions: Collection[int]) -> Iterator[tuple[int, VideoFrame]]:
    """Yields the frames at these positions, each once and in order, with its position."""
    try:
        yield from _decode(mp4, positions)
    except av.FFmpegError as error:
        if not is_cut(mp4):
            raise
        raise damaged(f"a packet is invalid ({error.strerror})") from None


def _decode(mp4: bytes, positions: Collection[int]) -> Iterator[tuple[int, VideoFrame]]:
    options = {"codec_whitelist": "none"}  # no trial decoding on opening
    with av.open(io.BytesIO(mp4), "r", "mp4", container_options=options) as container:
        codec = container.streams.video[0].codec_context
        codec.thread_count = 1
        packets = _packets(container)
        times = sorted(packet.pts or 0 for packet in packets if not packet.is_discard)
        wanted = {times[position]: position for position in positions}
        needed = [number for number, packet in enumerate(packets) if packet.pts in wanted]
        # In an open GOP, a frame shown before its key frame leans on the previous group.
        keys = (n for n in range(needed[0] + 1) if packets[n].is_keyframe)
        first = max((n for n in keys if (packets[n].pts or 0) <= min(wanted)), default=0)
        key_time = packets[first].pts or 0
        skipping = codec.codec.canonical_name in SKIPPING_CODECS
        for packet in [*map(unhidden, packets[first : needed[-1] + 1]), None]:
            unwanted = skipping and packet and packet.pts not in wanted
            codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
            for frame in codec.decode(packet):
                if frame.is_corrupt and (frame.pts or 0) >= key_time:
                    raise damaged("a picture decodes with errors")
                if frame.pts in wanted:
                    yield wanted.pop(frame.pts), frame
    if wanted:
        raise damaged("a frame that its index lists cannot be decoded")


def _packets(container: InputContainer) -> "list[Packet[Any]]":
    return [packet for packet in container.demux(video=0) if packet.size]
