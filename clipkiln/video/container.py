"""Opens a video file with FFmpeg, safely, and says truly why one cannot be opened."""

import contextlib
import itertools
import re
from collections import Counter
from typing import Any, cast

import av
import av.logging
from av import VideoFrame
from av.container import InputContainer
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.video.display import KNOWN_MATRICES

# Playlists, concat lists and image patterns are left out: they make FFmpeg open other files.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,mxf,nut,rm,dv,ivf,obu,av1,"
    "h264,hevc,m4v,mpegvideo,yuv4mpegpipe"
)
_STILLS_SHARE = 0.2
"""A stream with under this share of another's frames holds stills or thumbnails."""
_MOST_COUNTED_PACKETS = 1000
_VPX_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def open_container(path: str) -> InputContainer:
    with files.open_binary(path) as file:
        head = file.read(512)
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "file,subfile"}
    if _is_mp4(head):
        # An MP4's tables say all that we need, so spare FFmpeg its trial decoding on opening.
        options["codec_whitelist"] = "none"
    try:
        return av.open(files.ffmpeg_url(path), container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise _diagnose(head, error) from None


def video_stream(container: InputContainer, path: str) -> VideoStream:
    """Picks the largest video stream that is not cover art or a few stills."""
    pictures = container.streams.video
    moving = [stream for stream in pictures if not stream.disposition & Disposition.attached_pic]
    if not moving:
        cause = "its only picture is cover art" if pictures else "it has no video stream"
        raise BadInput("no_video_stream", f"{cause}. Remove it from the manifest.")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise BadInput("unsupported_codec", "FFmpeg cannot decode its codec. Convert it to H.264.")
    if len(decodable) > 1:
        counts = _frame_counts(decodable, path)
        least = _STILLS_SHARE * max(counts[stream.index] for stream in decodable)
        decodable = [stream for stream in decodable if counts[stream.index] >= least]
    return max(decodable, key=lambda stream: stream.width * stream.height)


def _frame_counts(streams: list[VideoStream], path: str) -> Counter[int]:
    """Counts frames by stream index: from the header, or else in the file's first packets."""
    if all(stream.frames for stream in streams):
        return Counter({stream.index: stream.frames for stream in streams})
    counts: Counter[int] = Counter()
    with open_container(path) as container, contextlib.suppress(av.FFmpegError):
        packets = itertools.islice(container.demux(container.streams.video), _MOST_COUNTED_PACKETS)
        counts.update(packet.stream_index for packet in packets if packet.size)
    return counts


def alpha_decoder(stream: VideoStream) -> VideoCodecContext | None:
    """Returns libvpx's decoder for VP8 or VP9 with alpha, which FFmpeg's own decoders ignore."""
    own = stream.codec_context
    has_alpha = "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE"))
    if not has_alpha or own.name not in _VPX_DECODERS:
        return None
    decoder = cast(VideoCodecContext, av.CodecContext.create(_VPX_DECODERS[own.name], "r"))
    decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
    return decoder


def packet_of(data: bytes) -> "av.Packet[Any]":
    """Copies bytes to a packet with the padding that decoders read. `Packet(data)` has none."""
    packet: av.Packet[Any] = av.Packet(len(data))
    packet.update(data)
    return packet


def refuse_dolby_vision_5(container: InputContainer, first: VideoFrame) -> None:
    """Rejects Dolby Vision that has no HDR10, HLG or SDR picture underneath."""
    if first.format.components[0].bits <= 8 or first.colorspace in KNOWN_MATRICES:
        return
    # PyAV shows the stream's configuration record only in this text, and only while it logs.
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        summary = container.dumps_format()  # type: ignore[attr-defined]
    finally:
        av.logging.set_level(level)
    record = re.search(r"DOVI configuration.*?compatibility id: (\d+)", summary)
    if record[1] == "0" if record else first.side_data.get("DOVI_RPU_BUFFER") is not None:
        raise BadInput(
            "unsupported_pixels",
            "it is Dolby Vision profile 5, whose colours are purple and green without Dolby's "
            "processing. Use its HDR10 or SDR version, or convert it with FFmpeg's libplacebo.",
        )


def _is_mp4(head: bytes) -> bool:
    return head[4:8] == b"ftyp"


def _diagnose(head: bytes, error: av.FFmpegError) -> BadInput:
    again = "Download or copy it again."
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not head:
        return BadInput("empty_file", f"it is empty (0 bytes). {again}")
    if _is_mp4(head):
        return BadInput("truncated", f"its index (moov atom) is missing or cut short. {again}")
    if text.startswith((b"<!doctype", b"<html", b"<?xml")):
        return BadInput("not_a_video", f"it is a web page or XML, not a video. {again}")
    if text.startswith((b"#extm3u", b"ffconcat")):
        return BadInput("not_a_video", "it is a playlist. List the videos themselves instead.")
    if text.startswith(b"version https://git-lfs"):
        return BadInput("not_a_video", "it is a Git LFS pointer, not a video. Run git lfs pull.")
    return BadInput("not_a_video", f"FFmpeg finds no video in it ({error.strerror}). {again}")
