"""The scores that need no model, as annotators."""

import math
from collections.abc import Sequence
from typing import Any

from clipkiln.annotations.base import SourceAnnotator, Values
from clipkiln.store.views import Part, View
from clipkiln.video.analysis import measures
from clipkiln.video.analysis.analyst import Analyst
from clipkiln.video.timeline import FrameIndices

_GRID = 48


class Measure(SourceAnnotator):
    """One of `measures.MEASURES`. A clip that cannot have it, such as a still, gets no value."""

    def __init__(self, name: str) -> None:
        self.name, self.columns = name, (name,)

    def identity(self) -> Any:
        return self.name, 1

    def part_seen(self, part: Part) -> Part:
        """Snaps the part inwards to a grid, so that a score does not depend on the stored size."""
        left, top = (min(math.ceil(edge * _GRID - 0.01), _GRID - 1) for edge in part[:2])
        right, bottom = (math.floor(edge * _GRID + 0.01) for edge in part[2:])
        return left / _GRID, top / _GRID, max(right, left + 1) / _GRID, max(bottom, top + 1) / _GRID

    def annotate_source(
        self, analyst: Analyst, clips: Sequence[tuple[FrameIndices, View]]
    ) -> Sequence[Values]:
        thumbnails = analyst.thumbnails
        thumbnails.load(*(frames for frames, _ in clips))  # in one pass
        return [measures.score(thumbnails, frames, [self.name]) for frames, view in clips]
