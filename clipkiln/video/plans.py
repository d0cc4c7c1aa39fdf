"""One clip, fully decided before any of its pixels are read."""

from dataclasses import dataclass
from typing import Any

from clipkiln.geometry import Geometry
from clipkiln.records import Record
from clipkiln.video.timeline import FrameIndices


@dataclass(frozen=True)
class ClipPlan:
    key: str
    record: Record
    frame_indices: FrameIndices
    """Positions in the whole source, in the order in which they are stored."""
    pts_seconds: list[float]
    geometry: Geometry
    fps: float
    """The rate at which the stored frames play."""
    colour: str = "sdr"
    embedded: tuple[str, int | None] | None = None
    corrections: tuple[str, ...] = ()
    withheld: tuple[tuple[float, float], ...] = ()
    """Dropped seconds beside the clip, which must be in neither its sound nor its packets."""

    def meta(self) -> dict[str, Any]:
        """The plan's part of the sample's `.json`."""
        meta = {
            "frame_indices": self.frame_indices.tolist(),
            "pts_seconds": self.pts_seconds,
            "fps": self.fps,
            "size": self.geometry.size,
            "source_size": self.geometry.input_size,
            "original_size": self.geometry.original_size,
            "crop_top_left": self.geometry.crop_top_left,
            "colour": self.colour,
        }
        if self.corrections:
            meta["corrections"] = self.corrections
        if self.embedded is not None:
            video_id, label = self.embedded
            meta |= {"video_id": video_id, "embedded_label": -1 if label is None else label}
        return meta
