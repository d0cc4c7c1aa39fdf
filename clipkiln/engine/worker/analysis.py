"""Measures a source's pictures for the stages that ask, and counts the cost."""

import os
from collections.abc import Sequence

from clipkiln.engine.costs import ANALYSIS, Costs
from clipkiln.geometry import CropStep
from clipkiln.video.analysis import borders, cuts, measures, signature
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices, Timeline


class Analyst:
    """Measures one open source. Frames are given by their positions in the whole of it."""

    def __init__(self, source: Source, scratch: str, costs: Costs) -> None:
        self._source, self._costs = source, costs
        self._thumbnails = Thumbnails(source, os.path.join(scratch, "thumbnails"), self._count)

    def close(self) -> None:
        self._thumbnails.close()

    def _count(self) -> None:
        self._costs.decoded_frames += 1

    def with_cuts(self, usable: FrameIndices, threshold: float) -> Timeline:
        """Returns the timeline of these frames, with its cuts and transitions."""
        with self._costs.timing(ANALYSIS):
            return cuts.find_cuts(self._thumbnails, usable, threshold)

    def pictures(self, clips: Sequence[FrameIndices]) -> Sequence[CropStep]:
        """Returns each clip's box inside its black borders."""
        with self._costs.timing(ANALYSIS):
            return borders.find_pictures(self._source, self._thumbnails, clips)

    def measure(
        self,
        clips: Sequence[FrameIndices],
        usable: FrameIndices | None,
        names: Sequence[str] = ("brightness", "motion"),
    ) -> tuple[list[dict[str, float]], bytes]:
        """Returns these clips' scores and, if it is given, the signature of the span `usable`."""
        frames = list(clips)
        if usable is not None:
            frames.append(usable[signature.signature_frames(self._source.timeline.select(usable))])
        with self._costs.timing(ANALYSIS):
            self._thumbnails.load(*frames)  # in one pass
            scores = [measures.score(self._thumbnails, clip, names) for clip in clips]
            return scores, b"" if usable is None else signature.sign(self._thumbnails, frames[-1])
