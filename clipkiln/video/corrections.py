"""Makes HDR, interlaced, transparent and untagged sources look like any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from av import VideoFrame
from msgspec import Meta

from clipkiln.geometry import Geometry
from clipkiln.video.display import has_alpha
from clipkiln.video.scaler import scale
from clipkiln.video.source import DEINTERLACED, Source

Level = Annotated[int, Meta(ge=0, le=255)]
Colour = tuple[Level, Level, Level]
Hdr = Literal["tonemap", "keep"]
WHITE = (255, 255, 255)
_UNSPECIFIED = 2


@dataclass(frozen=True)
class Corrections:
    hdr: Hdr = "tonemap"
    deinterlace: bool = True
    background: Colour = WHITE

    def apply(self, source: Source) -> Source:
        """Returns the source as it should be seen, with the names of what is done to it."""
        # Where the first frame is opaque, later ones need not be.
        shows = source.alpha == "transparent" or (source.alpha and self.background != WHITE)
        applied = {
            f"tone-mapped from {source.colour}": source.colour != "sdr" and self.hdr == "tonemap",
            DEINTERLACED: self.deinterlace and source.interlaced,
            f"put on #{bytes(self.background).hex()}": shows,
            "read as BT.709": source.probe and source.probe.untagged_hd,
        }
        source.corrections = tuple(name for name, is_applied in applied.items() if is_applied)
        source.deinterlaces = self.deinterlace
        source.interlaced = source.interlaced and not self.deinterlace
        if source.colour != "sdr" or source.alpha or source.probe is None:
            return _Recoloured(source, self)
        return source


class _Recoloured(Source):
    """Puts transparent frames on the background, and hides HDR tags where HDR is to be kept."""

    def __init__(self, source: Source, settings: Corrections) -> None:
        self._source, self._settings = source, settings
        self.timeline, self.orientation = source.timeline, source.orientation
        self.path, self.probe, self.holds_frames = source.path, source.probe, source.holds_frames
        self.decoder, self.frame_names = source.decoder, source.frame_names
        self.embedded, self.corrections = source.embedded, source.corrections
        self.interlaced, self.deep, self.alpha = source.interlaced, source.deep, source.alpha
        self.colour = source.colour if settings.hdr == "keep" else "sdr"

    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        source = self._source
        for frame in source.frames(indices):
            if self._settings.hdr == "keep" and source.colour != "sdr":
                frame.color_trc = _UNSPECIFIED  # the scaler tone-maps whatever is tagged as HDR
            elif has_alpha(frame) and source.colour == "sdr":
                frame = _on_background(frame, self._settings.background)
            yield frame

    def jpeg(self, index: int) -> bytes | None:
        return self._source.jpeg(index)

    def close(self) -> None:
        self._source.close()


def _on_background(frame: VideoFrame, background: Colour) -> VideoFrame:
    rgba = scale(frame, (), Geometry((frame.height, frame.width)), "rgba").to_ndarray()
    pixels, alpha = rgba[..., :3], rgba[..., 3:].astype(np.uint16)
    if alpha.min() < 255:
        pixels = (pixels * alpha + np.array(background, np.uint16) * (255 - alpha) + 127) // 255
    return VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.uint8), "rgb24")
