"""Makes HDR, interlaced and transparent sources look like any other."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import av
import numpy as np
from av import VideoFrame
from msgspec import Meta

from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry
from clipkiln.video.display import has_alpha
from clipkiln.video.scaler import chain, scale
from clipkiln.video.source import Source

Level = Annotated[int, Meta(ge=0, le=255)]
Colour = tuple[Level, Level, Level]
Hdr = Literal["tonemap", "keep"]
WHITE = (255, 255, 255)
_UNSPECIFIED = 2


@dataclass(frozen=True)
class Corrections:
    hdr: Hdr = "tonemap"
    deinterlace: bool = False
    background: Colour = WHITE

    def apply(self, source: Source) -> Source:
        """Returns the source as it should be seen. An ordinary video is returned as it is."""
        deinterlaces = self.deinterlace and source.interlaced
        if source.colour != "sdr" or deinterlaces or source.alpha or source.probe is None:
            return _Corrected(source, self)
        return source


class _Corrected(Source):
    def __init__(self, source: Source, settings: Corrections) -> None:
        self._source, self._settings = source, settings
        self._deinterlaces = settings.deinterlace and source.interlaced
        if source.decoder == "decord":  # its frames do not say which field comes first
            source.decoder = "pyav"
        self.timeline, self.orientation = source.timeline, source.orientation
        self.path, self.probe, self.holds_frames = source.path, source.probe, source.holds_frames
        self.decoder, self.frame_names = source.decoder, source.frame_names
        self.embedded = source.embedded
        self.colour = source.colour if settings.hdr == "keep" else "sdr"
        self.interlaced = source.interlaced and not settings.deinterlace
        # Where the first frame is opaque, later ones need not be.
        shows = source.alpha == "transparent" or (source.alpha and settings.background != WHITE)
        applied = {
            f"tone-mapped from {source.colour}": self.colour != source.colour,
            "deinterlaced": self._deinterlaces,
            f"put on #{bytes(settings.background).hex()}": shows,
        }
        self.corrections = tuple(name for name, is_applied in applied.items() if is_applied)

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        source = self._source
        for frame in (
            _deinterlaced(source, indices) if self._deinterlaces else source.frames(indices)
        ):
            if self._settings.hdr == "keep" and source.colour != "sdr":
                frame.color_trc = _UNSPECIFIED  # the scaler tone-maps whatever is tagged as HDR
            elif has_alpha(frame) and source.colour == "sdr":
                frame = _on_background(frame, self._settings.background)
            yield frame

    def jpeg(self, index: int) -> bytes | None:
        return self._source.jpeg(index)

    def close(self) -> None:
        self._source.close()


def _deinterlaced(source: Source, indices: Sequence[int]) -> Iterator[VideoFrame]:
    """Runs FFmpeg's bwdif, which looks at the frames before and after each one."""
    wanted = set(indices)
    around = {index + step for index in wanted for step in (-1, 0, 1)}
    needed = sorted(around - {-1, len(source.timeline)})
    for index, frame in zip(needed, _through_bwdif(source.frames(needed)), strict=False):
        if index in wanted:
            yield frame


def _through_bwdif(frames: Iterator[VideoFrame]) -> Iterator[VideoFrame]:
    def described(frame: VideoFrame) -> str:
        return (
            f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
            f"colorspace={frame.colorspace}:range={frame.color_range}"
        )

    for description, alike in itertools.groupby(frames, described):
        try:
            graph = chain(description, "bwdif=mode=send_frame:deint=interlaced")
            for frame in itertools.chain(alike, [None]):
                graph.vpush(frame)
                with contextlib.suppress(av.BlockingIOError, av.EOFError):
                    while True:
                        yield graph.vpull()
        except av.FFmpegError as error:
            raise BadInput(
                "unsupported_pixels",
                f"FFmpeg cannot deinterlace it ({error.strerror}). Set deinterlace=false.",
            ) from None


def _on_background(frame: VideoFrame, background: Colour) -> VideoFrame:
    rgba = scale(frame, (), Geometry((frame.height, frame.width)), "rgba").to_ndarray()
    pixels, alpha = rgba[..., :3], rgba[..., 3:].astype(np.uint16)
    if alpha.min() < 255:
        pixels = (pixels * alpha + np.array(background, np.uint16) * (255 - alpha) + 127) // 255
    return VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.uint8), "rgb24")
