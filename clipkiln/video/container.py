"""Opens a video file with FFmpeg, safely, and says truly why one cannot be opened."""

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from clipkiln import files
from clipkiln.errors import BadInput

# Playlists, concat lists and image patterns are left out: they make FFmpeg open other files.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,apng,mxf,nut,rm,dv,ivf,obu,av1,"
    "h264,hevc,m4v,mpegvideo,yuv4mpegpipe"
)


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


def video_stream(container: InputContainer) -> VideoStream:
    """Picks the largest video stream that is not cover art, or the first among equals."""
    pictures = container.streams.video
    moving = [stream for stream in pictures if not stream.disposition & Disposition.attached_pic]
    if not moving:
        cause = "its only picture is cover art" if pictures else "it has no video stream"
        raise BadInput("no_video_stream", f"{cause}. Remove it from the manifest.")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise BadInput("unsupported_codec", "FFmpeg cannot decode its codec. Convert it to H.264.")
    return max(decodable, key=lambda stream: stream.width * stream.height)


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
