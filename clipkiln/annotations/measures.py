"""The scores that are measured in a source's own frames, as annotators."""

import math
from collections.abc import Sequence
from typing import Any

from clipkiln.annotations.base import SourceAnnotator, Values
from clipkiln.store.views import Part, View
from clipkiln.video.analysis import measures, overlays
from clipkiln.video.analysis.analyst import Analyst
from clipkiln.video.analysis.boxes import covered_share
from clipkiln.video.analysis.lettering import require_detector
from clipkiln.video.analysis.thumbnails import SIDE
from clipkiln.video.timeline import FrameIndices

SOURCE_SCORES = (*measures.MEASURES, "overlay")
_MIRRORED: dict[Any, str] = {"pan_left": "pan_right", "pan_right": "pan_left"}


class Measure(SourceAnnotator):
    """One of `measures.MEASURES`. A clip that cannot have it, such as a still, gets no value."""

    def __init__(self, name: str) -> None:
        self.name, self.columns = name, (name,)

    def identity(self) -> Any:
        return self.name, measures.REVISION

    def part_seen(self, part: Part) -> Part:
        """Snaps the part inwards to a grid, so that a score does not depend on the stored size."""
        left, top = (min(math.ceil(edge * SIDE - 0.01), SIDE - 1) for edge in part[:2])
        right, bottom = (math.floor(edge * SIDE + 0.01) for edge in part[2:])
        return left / SIDE, top / SIDE, max(right, left + 1) / SIDE, max(bottom, top + 1) / SIDE

    def annotate_source(
        self, analyst: Analyst, clips: Sequence[tuple[FrameIndices, View]]
    ) -> Sequence[Values]:
        thumbnails = analyst.thumbnails
        thumbnails.load(*(frames for frames, _ in clips))  # in one pass
        found = [measures.score(thumbnails, f, [self.name], view.part) for f, view in clips]
        return [
            {
                name: _MIRRORED.get(value, value) if view.flipped else value
                for name, value in each.items()
            }
            for each, (_, view) in zip(found, clips, strict=True)
        ]


class Overlay(Measure):
    """The share of the stored picture that lies under text or logos in any of a clip's frames."""

    def __init__(self) -> None:
        super().__init__("overlay")
        require_detector()

    def identity(self) -> Any:
        return self.name, overlays.REVISION

    def annotate_source(
        self, analyst: Analyst, clips: Sequence[tuple[FrameIndices, View]]
    ) -> Sequence[Values]:
        found = analyst.overlays([frames for frames, _ in clips])
        return [
            {self.name: round(covered_share(boxes, view.part), 4)}
            for boxes, (_, view) in zip(found, clips, strict=True)
        ]


def source_score(name: str) -> Measure:
    """Returns the annotator for one of SOURCE_SCORES."""
    return Overlay() if name == "overlay" else Measure(name)
