"""Removal of subtitles, captions and logos, by cropping.

The analysis is imported on first use, since readers import the transforms and need no decoder.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from clipkiln.errors import Filtered
from clipkiln.geometry import CropStep, Geometry
from clipkiln.transforms.inspecting import InspectedClips, InspectingCrop
from clipkiln.util.specs import Share

if TYPE_CHECKING:
    from clipkiln.video.analysis.analyst import Analyst
    from clipkiln.video.analysis.thumbnails import Box


@dataclass(frozen=True)
class RemoveOverlays(InspectingCrop):
    """Crops to the largest part of the picture that no overlay covers in any of a clip's frames."""

    min_area: Share = 0.5
    """A clip is left out if less than this share of its picture would remain."""

    def __post_init__(self) -> None:
        from clipkiln.video.analysis.lettering import require_detector

        require_detector()

    def revision(self) -> int:
        from clipkiln.video.analysis.overlays import REVISION

        return REVISION

    def inspect(self, analyst: "Analyst", clips: InspectedClips) -> list[Geometry | Filtered]:
        from clipkiln.video.analysis.boxes import reaches_edge

        found = analyst.overlays([frames for frames, _ in clips])
        pictures = [geometry for _, geometry in clips]
        # An overlay on a black bar makes that much of the bar look like a part of the picture.
        on_bars = [
            number
            for number, (boxes, geometry) in enumerate(zip(found, pictures, strict=True))
            if geometry.steps
            and any(reaches_edge(box, geometry.window.shares(geometry.input_size)) for box in boxes)
        ]
        inner = analyst.pictures([clips[n][0] for n in on_bars], [found[n] for n in on_bars])
        for number, box in zip(on_bars, inner, strict=True):
            size = pictures[number].input_size
            pictures[number] = pictures[number].within(
                box.rescaled(analyst.source.timeline.size, size)
            )
        return list(map(self._cropped, pictures, found))

    def _cropped(self, picture: Geometry, overlays: list["Box"]) -> Geometry | Filtered:
        from clipkiln.video.analysis.boxes import largest_free_box

        size, whole = picture.input_size, picture.window
        free = CropStep.inside(largest_free_box(overlays, whole.shares(size)), size)
        share = free.height * free.width / (whole.height * whole.width)
        if share and share >= self.min_area:
            return picture.within(free)
        return Filtered(
            "overlay",
            f"cropping away its text and logos would leave {share:.0%} of the picture, below "
            f"transform.min_area={self.min_area:g}.",
        )
