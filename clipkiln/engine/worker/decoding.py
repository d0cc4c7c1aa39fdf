"""Feeds every sink its pictures, in one pass over the source."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from av import VideoFrame

from clipkiln.engine.costs import ANALYSIS, Costs
from clipkiln.errors import BadInput
from clipkiln.fields.base import Sink, Tap
from clipkiln.fields.members import Members
from clipkiln.video.scaler import scale
from clipkiln.video.source import Source


class Feed:
    """Gives a sink its tap's frames in the tap's order, holding back only those needed again."""

    def __init__(self, tap: Tap, open_sink: Callable[[], Sink]) -> None:
        self.tap = tap
        self.result: Members | BadInput | None = None
        self._open_sink = open_sink
        self._order: list[int] = tap.frame_indices.tolist()
        self._last_use = {index: position for position, index in enumerate(self._order)}
        self.rewind()

    def rewind(self) -> None:
        self._sink: Sink | None = None
        self._held: dict[int, VideoFrame] = {}
        self._position = 0

    def offer(self, index: int, frame: VideoFrame) -> None:
        self._held[index] = frame
        try:
            while self.result is None and (due := self._order[self._position]) in self._held:
                self._sink = self._sink or self._open_sink()
                again = self._last_use[due] > self._position
                self._sink.add(self._held[due] if again else self._held.pop(due))
                self._position += 1
                if self._position == len(self._order):
                    self.result = self._sink.finish()
        except BadInput as rejection:
            self.result = rejection
        if self.result is not None:
            self.rewind()


Watcher = Callable[[int, VideoFrame], None]
"""Is shown each frame that is decoded, with its index."""


def decode(source: Source, feeds: Sequence[Feed], costs: Costs, watch: Watcher | None) -> None:
    """Decodes the frames that the feeds want, and leaves each with its members or an error."""
    try:
        _decode_together(source, feeds, costs, watch)
    except BadInput as rejection:
        # Damage in one clip's frames must not cost another record its sound ones.
        unfinished = [feed for feed in feeds if feed.result is None]
        if len(unfinished) == 1:
            unfinished[0].result = rejection
            return
        half = len(unfinished) // 2
        for feed in unfinished:
            feed.rewind()
        decode(source, unfinished[:half], costs, watch)
        decode(source, unfinished[half:], costs, watch)


def _decode_together(
    source: Source, feeds: Sequence[Feed], costs: Costs, watch: Watcher | None
) -> None:
    takers: dict[int, list[Feed]] = defaultdict(list)
    for feed in feeds:
        for index in set(feed.tap.frame_indices.tolist()):
            takers[index].append(feed)
    indices = sorted(takers)
    frames = source.frames(indices)
    for index in indices:
        with costs.timing("decode"):
            frame = next(frames)
        costs.decoded_frames += 1
        if watch:
            with costs.timing(ANALYSIS):
                watch(index, frame)
        scaled: dict[Any, VideoFrame] = {}
        for feed in takers.pop(index):
            how = (feed.tap.geometry, feed.tap.pixels)
            if how not in scaled:
                with costs.timing("transform"):
                    scaled[how] = scale(frame, source.orientation, *how)
            with costs.timing("encode"):
                feed.offer(index, scaled[how])
