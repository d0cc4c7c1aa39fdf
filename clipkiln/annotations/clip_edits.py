"""Works out what the rows of an edits file say about each clip of a record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from clipkiln.annotations.tracks import Span, Track

Crop = tuple[float, float, float, float]
"""The left, top, right and bottom edge, as shares of the source's picture."""

_SLACK_SECONDS = 0.0051  # so that a time rounded to hundredths takes no frame of a neighbour
_BEFORE_START = -1.0  # only a row without times reaches this moment


@dataclass(frozen=True)
class Edit:
    """One row of an edits file. An empty cell is None, and is ignored."""

    source: str
    start: float | None = None
    end: float | None = None
    drop: bool | None = None
    caption: str | None = None
    crop: Crop | None = None
    old_caption: str | None = None
    """Limits the row to the record that has this caption in the manifest."""
    line: int = 0

    @property
    def span(self) -> Span:
        if not self.start and self.end is None:
            return -inf, inf
        return self.start or 0, inf if self.end is None else self.end

    @property
    def cells(self) -> tuple[object, ...]:
        """What the row says, apart from its source."""
        return self.start, self.end, self.drop, self.caption, self.crop, self.old_caption


@dataclass
class ClipEdit:
    """What the rows say about one clip."""

    drop: bool = False
    """Whether any of its seconds are dropped."""
    caption: str | None = None
    crop: Crop | None = None
    rows: list[Edit] = field(default_factory=list)
    """The rows that the caption and the crop come from."""


class RecordEdits:
    """One record's rows, indexed by time. Where they disagree, the later row wins."""

    def __init__(self, rows: Iterable[Edit] = ()) -> None:
        self.rows = list(rows)
        self._captions, self._crops, drops = Track[Edit](), Track[Edit](), Track[bool]()
        for row in self.rows:
            if row.drop is not None:
                drops.set(row.span, row.drop or None)
            if row.caption:
                self._captions.set(row.span, row)
            if row.crop:
                self._crops.set(row.span, row)
        self._dropped = Track[bool]()
        for start, end in _joined(span for span, _ in drops.within((-inf, inf))):
            slack = min(_SLACK_SECONDS, (end - start) / 4)
            self._dropped.set((start + slack, end - slack), True)

    @cached_property
    def has_captions(self) -> bool:
        return any(row.caption for row in self.rows)

    def dropped(self, span: Span) -> list[Span]:
        """Returns the dropped parts of a span, in order."""
        return [part for part, _ in self._dropped.within(span)]

    def longest_remainder(self, span: Span) -> Span:
        """Returns the longest part of a span in which nothing is dropped. It may be empty."""
        edges = [span[0], *(edge for part in self.dropped(span) for edge in part), span[1]]
        return max(zip(edges[::2], edges[1::2], strict=True), key=lambda part: part[1] - part[0])

    def of_clips(self, spans: Sequence[Span | None], alone: bool = True) -> list[ClipEdit]:
        """Returns the edit of each of the record's clips. A sample without video has no span.

        A caption or crop goes to the clips whose middle lies in its row's span. If there are none,
        as after clips were made longer, it goes to the clip that holds the row's own middle.
        That needs `alone`, which says that no other record's clips could be meant.
        """
        if not self.rows:
            return [ClipEdit() for _ in spans]
        edits = [
            ClipEdit(bool(self.dropped(span) if span else self._dropped.at(_BEFORE_START)))
            for span in spans
        ]
        for edit, row in zip(edits, _rows_of(self._captions, spans, alone), strict=True):
            if row:
                edit.caption = row.caption
                edit.rows.append(row)
        for edit, row in zip(edits, _rows_of(self._crops, spans, alone), strict=True):
            if row:
                edit.crop = row.crop
                edit.rows.append(row)
        return edits


def _rows_of(track: Track[Edit], spans: Sequence[Span | None], alone: bool) -> list[Edit | None]:
    """Returns the row of this track that each clip follows."""
    rows = [track.at(_middle(span) if span else _BEFORE_START) for span in spans]
    used = set(rows)
    for number, span in enumerate(spans):
        if span and alone:
            for _, row in track.within(span):
                chosen, is_inside = rows[number], span[0] <= _middle(row.span) < span[1]
                if is_inside and row not in used and (chosen is None or chosen.line < row.line):
                    rows[number] = row
    return rows


def _middle(span: Span) -> float:
    return round(sum(span) / 2, 6)


def _joined(spans: Iterable[Span]) -> list[Span]:
    """Joins the spans that touch."""
    joined: list[Span] = []
    for start, end in spans:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined
