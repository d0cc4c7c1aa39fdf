"""A clip's pictures, stored as one MP4, a JPEG or PNG a frame, or one NumPy array."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import av
import numpy as np
import simplejpeg
from av import VideoFrame
from av.video.frame import PictureType
from av.video.stream import VideoStream
from msgspec import Meta

from clipkiln.fields.base import PixelField, Sink, Tap
from clipkiln.fields.members import Blob, Members, Spool
from clipkiln.geometry import Geometry
from clipkiln.util.processes import has_avx512
from clipkiln.video.display import HDR_TRANSFERS
from clipkiln.video.plans import ClipPlan
from clipkiln.video.scaler import PixelFormat, scale
from clipkiln.video.source import Source

if TYPE_CHECKING:
    from clipkiln.models.device import Device

Format = Literal["mp4", "jpg", "png", "npy"]
_PIXELS: dict[str, PixelFormat] = {"mp4": "yuv", "jpg": "jpeg"}
_UNSPECIFIED, _BT709, _BT2020 = 2, 1, 9
# x264 is a tenth faster on runs of frames than when it takes turns in the cache with a decoder.
_RUN_PIXELS = 32 * 256 * 256


@dataclass(frozen=True)
class Quality:
    jpeg: Annotated[int, Meta(ge=1, le=100)] = 95
    """The JPEG quality, for `frames=jpg`."""
    crf: Annotated[int, Meta(ge=0, le=51)] = 18
    """x264's rate factor, for `frames=mp4`. Lower is better and larger."""
    preset: Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow"] = (
        "veryfast"
    )
    """x264's preset. A slower one makes smaller files."""


@dataclass(frozen=True)
class Frames(PixelField):
    format: Format
    quality: Quality

    def identity(self) -> Any:
        used = {"jpg": self.quality.jpeg, "mp4": (self.quality.crf, self.quality.preset)}
        return self.format, used.get(self.format)

    def tap(self, plan: ClipPlan) -> Tap:
        return Tap(plan.frame_indices, plan.geometry, _PIXELS.get(self.format, "rgb24"))

    def copy(self, plan: ClipPlan, source: Source, scratch: str) -> Members | None:
        if self.format != "jpg" or source.decoder != "pillow" or not plan.geometry.is_identity:
            return None
        sink = _Images(plan, scratch, "jpg", self._jpeg)
        for index in plan.frame_indices.tolist():
            original = source.jpeg(index)
            if original is None:
                sink.add(scale(next(source.frames([index])), (), plan.geometry, "rgb24"))
            else:
                sink.add_encoded(original)
        return sink.finish()

    def open(self, plan: ClipPlan, scratch: str, device: "Device | None") -> Sink:
        if self.format == "mp4":
            return Mp4Writer(plan, scratch, self.quality)
        if self.format == "npy":
            return _Array(plan, scratch)
        return _Images(
            plan, scratch, self.format, self._jpeg if self.format == "jpg" else png_bytes
        )

    def _jpeg(self, frame: VideoFrame) -> bytes:
        quality = self.quality.jpeg
        if frame.format.is_rgb:
            return bytes(
                simplejpeg.encode_jpeg(frame.to_ndarray(), quality, colorsubsampling="420")
            )
        planes = [
            np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
            for plane in frame.planes
        ]
        return bytes(simplejpeg.encode_jpeg_yuv_planes(*planes, quality=quality))


def png_bytes(frame: VideoFrame) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(frame.to_ndarray()).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


class _Images:
    def __init__(
        self, plan: ClipPlan, scratch: str, suffix: str, encode: Callable[[VideoFrame], bytes]
    ) -> None:
        self._digits = max(3, len(str(len(plan.frame_indices) - 1)))
        self._suffix, self._encode = suffix, encode
        self._spool = Spool(scratch)
        self._members: dict[str, Blob] = {}

    def add(self, frame: VideoFrame) -> None:
        self.add_encoded(self._encode(frame))

    def add_encoded(self, data: bytes) -> None:
        name = f"{len(self._members):0{self._digits}}.{self._suffix}"
        self._members[name] = self._spool.add(data)

    def finish(self) -> Members:
        self._spool.close()
        return self._members


class _Array:
    def __init__(self, plan: ClipPlan, scratch: str) -> None:
        self._spool = Spool(scratch)
        shape = (len(plan.frame_indices), *plan.geometry.size, 3)
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._spool.file, header)

    def add(self, frame: VideoFrame) -> None:
        self._spool.add(frame.to_ndarray().tobytes())

    def finish(self) -> Members:
        return {"frames.npy": self._spool.close()}


class Mp4Writer:
    """Encodes frames as H.264. Without a `quality`, it keeps RGB frames exactly."""

    def __init__(self, plan: ClipPlan, scratch: str, quality: Quality | None) -> None:
        self._plan, self._quality = plan, quality
        self._rate = Fraction(plan.fps).limit_denominator(10010)
        self._spool = Spool(scratch)
        self._container = av.open(
            f"file:{self._spool.path}", "w", "mp4", container_options={"fflags": "+bitexact"}
        )
        self._stream: VideoStream | None = None
        self._run: list[VideoFrame] = []
        self._count = 0

    def add(self, frame: VideoFrame) -> None:
        if frame.format.is_rgb and self._quality:
            frame = scale(frame, (), Geometry(self._plan.geometry.size), "yuv")
        self._run.append(frame)
        if len(self._run) * frame.height * frame.width >= _RUN_PIXELS:
            self._encode_run()

    def _encode_run(self) -> None:
        time_base = 1 / self._rate
        for frame in self._run:
            self._stream = self._stream or self._start(frame)
            frame.pts, frame.time_base, frame.duration = self._count, time_base, 1
            frame.pict_type = PictureType.NONE  # or x264 would copy the source's frame types
            self._count += 1
            self._container.mux(self._stream.encode(frame))
        self._run = []

    def _start(self, frame: VideoFrame) -> VideoStream:
        quality = self._quality or Quality(crf=0)
        options = {"crf": str(quality.crf), "preset": quality.preset}
        if has_avx512():  # x264's code for it reads uninitialised memory, so its bytes would vary
            options["x264-params"] = "asm=avx2"
        encoder = "libx264" if self._quality else "libx264rgb"
        stream = self._container.add_stream(encoder, self._rate, options)
        assert isinstance(stream, VideoStream)
        codec = stream.codec_context
        codec.thread_count = 1  # the bytes depend on the number of threads
        codec.height, codec.width, codec.pix_fmt = frame.height, frame.width, frame.format.name
        if not frame.format.is_rgb:
            codec.colorspace, codec.color_range = frame.colorspace, frame.color_range
        hdr = {name: code for code, name in HDR_TRANSFERS.items()}.get(self._plan.colour)
        primaries, transfer = frame.color_primaries, hdr or frame.color_trc
        default_primaries = _BT2020 if hdr else _BT709
        codec.color_primaries = default_primaries if primaries in (0, _UNSPECIFIED) else primaries
        codec.color_trc = _BT709 if transfer in (0, _UNSPECIFIED) else transfer
        return stream

    def finish(self) -> Members:
        self._encode_run()
        assert self._stream is not None
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return {"mp4": self._spool.close()}
