"""The base of the steps that look at a clip's pictures before they plan."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from numpy.random import Generator

from clipkiln.errors import Filtered
from clipkiln.geometry import Geometry
from clipkiln.transforms.base import Transform

if TYPE_CHECKING:
    from clipkiln.video.analysis.analyst import Analyst
    from clipkiln.video.timeline import FrameIndices

InspectedClips = Sequence[tuple["FrameIndices", Geometry]]
"""Each clip's frames in the source, and the crops that it has so far."""


class InspectingCrop(Transform):
    """A crop that depends on what a clip shows. It runs while building, before all other steps."""

    @abstractmethod
    def inspect(self, analyst: "Analyst", clips: InspectedClips) -> Sequence[Geometry | Filtered]:
        """Returns each clip's geometry with this crop added, or the reason to leave the clip out.

        A clip's result must not depend on which other clips are given.
        """

    def revision(self) -> int:
        """Returns a number that rises when a release finds other crops."""
        return 0

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        return geometry  # `inspect` has added the crop
