"""Works out what the edits file says about each clip, and which caption the clip then has."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from clipkiln.annotations.edits import Crop, Edit, Edits, Span
from clipkiln.annotations.tracks import Track
from clipkiln.review.catalog import Catalog, Clip, Mask

ALL_TIME: Span = (-np.inf, np.inf)
_SLACK_SECONDS = 0.006  # the engine ignores an overlap this short too
_SHORTEST_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class State:
    """The edits of one clip."""

    cuts: tuple[Span, ...] = ()
    """The dropped parts of its `extent`."""
    caption: str | None = None
    crop: Crop | None = None


UNEDITED = State()


def extent(clip: Clip) -> Span:
    """Returns the seconds that dropping the clip drops, as the edits file writes them."""
    return (round(clip.span[0], 3), round(clip.span[1], 3)) if clip.span else ALL_TIME


def remainder(clip: Clip, cuts: Iterable[Span]) -> Span | None:
    """Returns the longest part of the clip between the cuts; None if too little is left."""
    start, end = extent(clip)
    edges = [start, *(edge for cut in cuts for edge in cut), end]
    parts = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
    longest = max(parts, key=lambda part: part[1] - part[0], default=None)
    is_enough = longest and (len(edges) == 2 or longest[1] - longest[0] >= _SHORTEST_SECONDS)
    return longest if is_enough else None


def dropped_time(rows: Iterable[Edit]) -> Track[bool]:
    track = Track[bool]()
    for row in rows:
        if row.drop is not None:
            track.set(row.span, row.drop or None)
    return track


def cuts_of(clip: Clip, dropped: Track[bool]) -> tuple[Span, ...]:
    whole = extent(clip)
    if clip.span is None:  # only a row without times drops such a clip
        return (whole,) if dropped.at(-1) else ()
    cuts: list[Span] = []
    for (start, end), _ in dropped.within(whole):
        cuts.append((cuts.pop()[0] if cuts and cuts[-1][1] == start else start, end))
    return tuple(cut for cut in cuts if cut == whole or cut[1] - cut[0] > _SLACK_SECONDS)


def judge(clips: list[Clip], edits: Edits) -> Iterator[tuple[Clip, State, list[Edit]]]:
    """Yields the state of each of a source's clips, and the rows that its caption and crop have."""
    records, tracks = defaultdict(list), {}
    for clip in clips:
        if clip.key:
            records[clip.record.key].append(clip)
    alone = len({own[0].record.span for own in records.values()}) == 1
    for own in records.values():
        rows = edits.of_record(own[0].record.source, own[0].listed_caption)
        if rows not in tracks:
            tracks[rows] = dropped_time(rows.rows)
        said = rows.of_clips([clip.outcome.span for clip in own], alone)
        for clip, edit in zip(own, said, strict=True):
            yield clip, State(cuts_of(clip, tracks[rows]), edit.caption, edit.crop), edit.rows


class States:
    """The states of all edited clips. It outlives builds, to remember what captioners wrote."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.edits = catalog, Edits()
        self.edited: dict[int, State] = {}
        self.dropped: Mask = np.zeros(len(catalog), bool)
        self._reworded: set[int] = set()
        self._judged: dict[str, list[object]] = {}
        self._typed: set[tuple[str, str | None]] = set()
        self._written: dict[tuple[str, Span], str] = {}

    def follow(self, catalog: Catalog, edits: Edits) -> None:
        """Judges again each source whose clips or rows have changed."""
        if catalog is not self.catalog:
            self.catalog, self.edited, self._judged = catalog, {}, {}
            self.dropped, self._reworded = np.zeros(len(catalog), bool), set()
        self.edits, before = edits, self._judged
        sources = filter(edits.of, catalog.sources) if edits.rows else ()
        self._judged = {source: [row.cells for row in edits.of(source)] for source in sources}
        for source in before.keys() | self._judged.keys():
            if before.get(source) != self._judged.get(source):
                self._typed.update((source, row.caption) for row in edits.of(source))
                for clip, state, _ in judge(catalog.of_source(source), edits):
                    self._note(clip, state)

    def _note(self, clip: Clip, state: State) -> None:
        self.edited.pop(clip.number, None)
        if state != UNEDITED:
            self.edited[clip.number] = state
        self.dropped[clip.number] = bool(state.cuts) and self.keeps(clip, state) is None
        if state.caption:
            self._reworded.add(clip.number)
        if state.caption and self._has_captioner and (own := self.own_caption(clip)):
            self._written[clip.record.source, extent(clip)] = own

    def of(self, clip: Clip) -> State:
        return self.edited.get(clip.number, UNEDITED)

    def reworded(self) -> list[int]:
        """Returns the rows whose caption in the table may not be the one that they now have."""
        return list(self._reworded)

    def keeps(self, clip: Clip, state: State) -> Span | None:
        """Returns the seconds that a build would make the clip from; None if it is dropped."""
        return None if state.cuts and self.catalog.has_fixed_length else remainder(clip, state.cuts)

    def caption(self, clip: Clip) -> str:
        """Returns the clip's caption without `text.template`, once the edits are applied."""
        return self.of(clip).caption or self.own_caption(clip) or ""

    def own_caption(self, clip: Clip) -> str | None:
        """Returns the manifest's or the captioner's caption; None if only a build can tell."""
        source, built = clip.record.source, clip.outcome.caption
        if not self._has_captioner or built is None:
            return clip.listed_caption
        return (
            self._written.get((source, extent(clip))) if (source, built) in self._typed else built
        )

    @property
    def _has_captioner(self) -> bool:
        return bool(self.catalog.setting("captioner", "model"))
