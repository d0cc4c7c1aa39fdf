"""Finds a stream's headers, so that no more than those need to be decoded to describe it.

A new size, pixel aspect or scan type is always announced in the headers of a key frame.
"""

import re
from typing import Any, cast

import av
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext

from clipkiln.video.container import packet_of
from clipkiln.video.display import Layout

_HEAD_BYTES = 2048
_IDR_SLICE, _SLICE_HEAD_BYTES, _SMALL_PICTURE_BYTES = 5, 256, 8192
# A parameter set follows a start code or a length, and ends where the next one of those begins.
_NAL = rb"\0\0(?:\x01|\0.)(%b.+?)\0\0[\0\x01]"
_PATTERNS = {
    "h264": _NAL % rb"[\x27\x47\x67]",
    "hevc": _NAL % rb"\x42\x01",
    "mpeg4": rb"\0\0\x01[\x20-\x2f](.+?)\0\0\x01",
    "vp9": rb"^.\x49\x83\x42(.{4})",
    "av1": rb"^(?:\x12\0)?\x0a.(.{8})",
    "prores": rb"icpf.{8}(.{5})",
    "mjpeg": rb"\xff[\xc0\xc2]\0.\x08(.{4})",
    "png": rb"IHDR(.{8})",
}


def picture_start(packet: "Packet[Any]", codec: VideoCodecContext) -> "Packet[Any] | None":
    """Cuts a large H.264 key frame off after its headers; None for any other packet.

    That decodes in a fraction of the time, to a broken picture with all the true one's properties.
    """
    record = codec.extradata or b""
    has_lengths = codec.name == "h264" and len(record) > 4 and (record[0], record[4] & 3) == (1, 3)
    if not has_lengths or packet.is_discard or packet.has_sidedata("new_extradata"):
        return None
    data, at = bytes(packet), 0
    while at + _SMALL_PICTURE_BYTES < len(data):
        size, kind = int.from_bytes(data[at : at + 4]), data[at + 4] & 31
        if kind == _IDR_SLICE:
            head = data[at + 4 : at + 4 + min(size, _SLICE_HEAD_BYTES)]
            start = packet_of(data[:at] + len(head).to_bytes(4) + head)
            start.pts = packet.pts
            return start
        at += 4 + size
    return None


class Headers:
    """Collects a stream's distinct headers as its packets are listed."""

    def __init__(self, codec: VideoCodecContext, options: dict[str, str]) -> None:
        self._codec, self._options = codec, options
        pattern = _PATTERNS.get(codec.codec.canonical_name)
        self._pattern = re.compile(pattern, re.DOTALL) if pattern else None
        self._examples: dict[bytes, Packet[Any]] = {}
        self._changes: list[tuple[int, bytes]] = []

    def add(self, number: int, key_packet: "Packet[Any]") -> None:
        if self._pattern is None:
            return
        if key_packet.has_sidedata("new_extradata"):
            header = bytes(key_packet.get_sidedata("new_extradata"))
        elif found := self._pattern.search(memoryview(cast(bytes, key_packet))[:_HEAD_BYTES]):
            header = bytes(found[1])
        else:
            header = self._changes[-1][1] if self._changes else b""
        if not self._changes or header != self._changes[-1][1]:
            self._examples.setdefault(header, key_packet)
            self._changes.append((number, header))

    def later_layouts(self) -> list[tuple[int, Layout]]:
        """Returns the number of each packet at which the headers change, with the new layout."""
        later = self._changes[1:]
        distinct = {header for _, header in later}
        known = {header: self._decoded_layout(self._examples[header]) for header in distinct}
        return [(number, layout) for number, header in later if (layout := known[header])]

    def _decoded_layout(self, packet: "Packet[Any]") -> Layout | None:
        """Uses a decoder of its own, since a decoder remembers the last headers that it saw."""
        decoder = cast(VideoCodecContext, av.CodecContext.create(self._codec.name, "r"))
        decoder.extradata, decoder.thread_count = self._codec.extradata, 1
        decoder.options = dict(self._options)
        try:
            frames = decoder.decode(packet) + decoder.decode(None)
        except av.FFmpegError:  # the clips that need this frame are rejected when they are decoded
            return None
        return Layout.of(frames[0], decoder.sample_aspect_ratio) if frames else None
