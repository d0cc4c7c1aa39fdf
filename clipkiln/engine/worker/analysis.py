"""What a build wants to know of a source's pixels. It looks only when a setting asks."""

import contextlib
import functools
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from clipkiln.engine.costs import Costs
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import UsageError
from clipkiln.geometry import Crop
from clipkiln.video.analysis import measures, signature
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices, Timeline

STAGE = "analyse"


@dataclass(frozen=True)
class Needs:
    cut_threshold: float | None = None
    borders: bool = False
    scores: bool = False
    signature: bool = False

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        if not pipeline.reads_source:
            return cls()
        filters, steps = pipeline.settings.filter, pipeline.transform.transforms
        return cls(
            getattr(pipeline.sampler, "cut_threshold", None),
            any(getattr(step, "needs_picture", False) for step in steps),
            filters.needs_scores,
            filters.duplicates in ("similar", "mark"),
        )


def check_steps(pipeline: Pipeline) -> None:
    later = [*pipeline.transform.transforms[1:], *pipeline.read.steps().transforms]
    if any(getattr(step, "needs_picture", False) for step in later):
        raise UsageError(
            "remove_borders must be the first step, and run while building. Write "
            "transform=[remove_borders,center_crop_resize], with transform_on_read=false."
        )


class Analyst:
    """For one open source. Frames are given by their positions in the whole of it."""

    def __init__(self, needs: Needs, source: Source, scratch: str, costs: Costs) -> None:
        self._needs, self._source, self._scratch, self._costs = needs, source, scratch, costs
        self._stack = contextlib.ExitStack()

    def close(self) -> None:
        self._stack.close()

    @functools.cached_property
    def _thumbnails(self) -> Thumbnails:
        file = self._stack.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
        return Thumbnails(self._source, file, self._count_frame)

    def _count_frame(self) -> None:
        self._costs.decoded_frames += 1

    def span(self, usable: FrameIndices) -> Timeline:
        """With its cuts, if the sampler needs them."""
        span, threshold = self._source.timeline.select(usable), self._needs.cut_threshold
        if threshold is None:
            return span
        with self._costs.timing(STAGE):
            return replace(span, cuts=measures.find_cuts(self._thumbnails, usable, threshold))

    def pictures(self, clips: Sequence[FrameIndices]) -> Sequence[Crop | None]:
        if not self._needs.borders:
            return [None] * len(clips)
        with self._costs.timing(STAGE):
            return measures.find_pictures(self._source, self._thumbnails, clips)

    def measure(
        self, clips: Sequence[FrameIndices], usable: FrameIndices | None
    ) -> tuple[list[dict[str, float]], bytes]:
        """In one pass, these clips' scores, and the span's signature if `usable` is given."""
        frames = list(clips)
        if usable is not None:
            frames.append(usable[signature.signature_frames(self._source.timeline.select(usable))])
        if not frames:
            return [], b""
        with self._costs.timing(STAGE):
            self._thumbnails.load(*frames)
            scores = [measures.score(self._thumbnails, clip) for clip in clips]
            return scores, b"" if usable is None else signature.sign(self._thumbnails, frames[-1])
