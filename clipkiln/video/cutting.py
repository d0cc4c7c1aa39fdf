"""Cuts a clip out of a video as an MP4 of the video's own packets, without encoding.

The packets start at the key frame before the clip. An edit list hides the frames that are there
only because others refer to them.
"""

import os
import struct
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av import VideoFrame
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.geometry import Size
from clipkiln.util.heartbeat import beat
from clipkiln.video.container import open_container, packet_of
from clipkiln.video.decoder import SKIPPING_CODECS
from clipkiln.video.display import BT709
from clipkiln.video.pyav import AvSource
from clipkiln.video.source import Source
from clipkiln.video.stored import CUT_MARK
from clipkiln.video.timeline import FrameIndices

_CODECS = ("h264", "hevc", "vp9", "av1")
_MOST_LEAD_FRAMES = 600
_MOVIE_TICKS_A_SECOND = 1000
_DURATION_OFFSETS = {b"mvhd": 20, b"tkhd": 24, b"elst": 12}
_UNCLEAN = "packets that do not decode alone"


class Uncuttable(Exception):
    """The clip must be encoded. The message names the cause, and is counted in the summary."""


def cut(source: Source, frames: FrameIndices, fps: float, path: str) -> None:
    """Writes an MP4 that shows exactly these frames at a steady `fps`, or raises Uncuttable."""
    source = _cuttable(source, frames)
    if np.any(np.diff(frames) != 1):
        raise Uncuttable("frames not consecutive")
    numbers = source.packets_needed(frames)
    # Each packet's place in display order, counted from the clip's first frame.
    places = source.packets.pts[numbers].argsort().argsort()
    shown = source.probe.packet_numbers[frames] - numbers.start
    places -= places[shown[0]]
    if places[shown[-1]] != len(frames) - 1:
        raise Uncuttable("frames not consecutive")  # the source's own edit list hides some
    if -places.min() > max(_MOST_LEAD_FRAMES, len(frames)):
        raise Uncuttable("key frame too far back")
    if source.codec_name == "av1" and len(places) > len(frames):
        raise Uncuttable("AV1 between key frames")  # its usual decoder shows hidden frames
    try:
        key_frame = source.decode_alone(numbers.start)
        _write(source, source.read_packets(numbers), places, fps, path)
        _end_at(path, len(frames) / Fraction(fps))
        _check_cut(path, places, len(frames), key_frame, source.timeline.size)
    except (av.FFmpegError, BadInput):  # decoding will tell damage from a false key frame
        raise Uncuttable(_UNCLEAN) from None


def _cuttable(source: Source, frames: FrameIndices) -> AvSource:
    """Refuses a source whose frames a plain decoder would not give as we do."""
    probe = source.probe
    if probe is None:
        raise Uncuttable("images")
    if probe.colour != "sdr":
        raise Uncuttable("HDR")
    if probe.interlaced[frames].any():
        raise Uncuttable("interlaced")
    if not isinstance(source, AvSource):  # it is being put on a background
        raise Uncuttable("alpha channel")
    if source.codec_name not in _CODECS:
        raise Uncuttable(f"codec {source.codec_name}")
    if not probe.timed:
        raise Uncuttable("unreliable timestamps")
    if probe.orientation:
        raise Uncuttable("rotated or mirrored")
    if probe.stored_size != probe.timeline.size:
        raise Uncuttable("pixels not square")
    if probe.packets.reconfigured or probe.timeline.size_at(frames[0]) != probe.timeline.size:
        raise Uncuttable("format changes midway")
    return source


def _write(
    source: AvSource,
    packets: Iterable["Packet[Any]"],
    places: NDArray[np.int64],
    fps: float,
    path: str,
) -> None:
    tick = 1 / Fraction(fps).limit_denominator(10010)
    delay = int((np.arange(len(places)) - places).max())  # none is decoded after it is shown
    options = {
        "fflags": "+bitexact",
        "movflags": "+faststart",
        "avoid_negative_ts": "disabled",  # so the muxer hides what lies before 0
        "use_editlist": "1",
        "movie_timescale": str(_MOVIE_TICKS_A_SECOND),
    }
    with av.open(f"file:{path}", "w", "mp4", container_options=options) as container:
        stream = container.add_stream_from_template(source.stream, opaque=True)
        stream.time_base = tick
        if source.probe.untagged_hd:  # so that every reader of the cut takes it as we do
            tags = stream.codec_context
            tags.colorspace = tags.color_primaries = tags.color_trc = BT709
        for number, (original, place) in enumerate(zip(packets, places.tolist(), strict=False)):
            beat()
            packet = Packet(bytes(original))  # the source may keep the original for other clips
            packet.stream, packet.time_base, packet.duration = stream, tick, 1
            packet.pts, packet.dts, packet.is_keyframe = place, number - delay, original.is_keyframe
            container.mux(packet)


def _end_at(path: str, seconds: Fraction) -> None:
    """Shortens the MP4's edit list, which no option of the muxer does, and marks it as a cut."""
    with open(path, "r+b") as file:
        head = file.read(1024)
        for box, offset in _DURATION_OFFSETS.items():
            file.seek(head.index(box) + offset)
            file.write(struct.pack(">I", int(seconds * _MOVIE_TICKS_A_SECOND)))
        file.seek(0, os.SEEK_END)
        file.write(CUT_MARK)


def _check_cut(
    path: str, places: NDArray[np.int64], count: int, key_frame: Sequence[VideoFrame], size: Size
) -> None:
    """Reads the MP4 back. It decodes each key frame, and of the others parses the headers.

    `key_frame` is what the source's decoder makes of the first packet.
    """
    hidden: list[bool] = []
    with open_container(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_count = 1
        for packet in container.demux(stream):
            beat()
            if not packet.size:
                continue
            if not hidden:
                first = _clean_start(codec, packet, size)
                if [_picture(first)] != list(map(_picture, key_frame)):
                    raise Uncuttable("colours or headers that MP4 cannot carry")
            elif packet.is_keyframe:
                if _format(_clean_start(codec, packet, size)) != _format(first):
                    raise Uncuttable("format changes midway")
            elif codec.codec.canonical_name in SKIPPING_CODECS:
                codec.skip_frame = "ALL"
                codec.decode(packet)
            hidden.append(packet.is_discard)
    if hidden != ((places < 0) | (places >= count)).tolist():
        raise Uncuttable("frames that an edit list cannot hide")


def _clean_start(codec: VideoCodecContext, packet: "Packet[Any]", size: Size) -> VideoFrame:
    """Decodes a key frame, which must be whole in itself. In some streams it is not."""
    codec.skip_frame = "DEFAULT"
    frames = codec.decode(packet_of(bytes(packet))) + codec.decode(None)  # a copy is not hidden
    codec.flush_buffers()
    if len(frames) != 1 or frames[0].is_corrupt:
        raise Uncuttable(_UNCLEAN)
    if not frames[0].key_frame or frames[0].pict_type != PictureType.I:
        raise Uncuttable(_UNCLEAN)
    if frames[0].interlaced_frame:
        raise Uncuttable("interlaced")
    if (frames[0].height, frames[0].width) != size:
        raise Uncuttable("format changes midway")
    return frames[0]


def _format(frame: VideoFrame) -> tuple[str, int, bool]:
    return frame.format.name, frame.colorspace, frame.color_range == ColorRange.JPEG


def _picture(frame: VideoFrame) -> tuple[object, ...]:
    """Returns a planar frame's format, and each plane's bytes without the padding of its rows."""
    sample_bytes = (frame.format.components[0].bits + 7) // 8
    rows = (np.frombuffer(cast(bytes, p), np.uint8).reshape(p.height, -1) for p in frame.planes)
    planes = zip(rows, frame.planes, strict=True)
    return _format(frame), *(data[:, : p.width * sample_bytes].tobytes() for data, p in planes)
