"""Turns changes to clips into changes to the rows of the edits file."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from clipkiln.annotations.edits import Edit, Edits, Span
from clipkiln.annotations.tracks import Track
from clipkiln.errors import UsageError
from clipkiln.review.catalog import Clip
from clipkiln.review.sheets import RowChanges
from clipkiln.review.states import ALL_TIME, States, cuts_of, dropped_time, extent, judge

Field = Literal["cuts", "caption", "crop"]
_APART_SECONDS = 0.002  # a row's times are rounded to milliseconds


@dataclass(frozen=True, slots=True)
class Change:
    """A new value for one field of a clip's `State`."""

    clip: Clip
    field: Field
    value: Any


def row_changes(
    states: States, changes: Iterable[Change], has_notes: Callable[[int], bool]
) -> RowChanges:
    """`has_notes` tells the lines that hold a person's own cells, and so are never removed."""
    before = {row.line: row for row in states.edits.rows}
    rows, by_source = dict(before), defaultdict(list)
    for change in changes:
        by_source[change.clip.record.source].append(change)
    for source, own in by_source.items():
        draft = _Draft(states, source, rows)
        draft.set_cuts([change for change in own if change.field == "cuts"])
        for field in ("caption", "crop"):
            draft.set_cells(field, [change for change in own if change.field == field])
    changed = {line: row for line, row in rows.items() if row != before.get(line)}
    return {
        line: (before.get(line), row if _says_something(row) or has_notes(line) else None)
        for line, row in changed.items()
    }


def _says_something(row: Edit) -> bool:
    return row.drop is not None or bool(row.caption or row.crop)


class _Draft:
    """Changes one source's rows: it empties the cells that are replaced, and adds what is lacking.

    `rows` holds all of the file's rows, in order of their lines, and is changed in place.
    """

    def __init__(self, states: States, source: str, rows: dict[int, Edit]) -> None:
        self._states, self._source, self._rows = states, source, rows
        self._own = {row.line: row for row in states.edits.of(source)}
        self._clips = [clip for clip in states.catalog.of_source(source) if clip.key]
        spans = np.array([clip.outcome.span or (0, 0) for clip in self._clips], float)
        self._middles = spans.mean(axis=1)
        # A video's only clip stands for the video, wherever other settings would put that clip.
        self._is_whole = len({clip.span for clip in self._clips}) == 1 and not any(
            clip.record.span for clip in self._clips
        )
        self._reusable = _topmost(self._own.values())
        self._last: Edit | None = None

    def set_cuts(self, changes: list[Change]) -> None:
        if not changes:
            return
        changed = dropped_time(Edit("", *_times(extent(c.clip)), True) for c in changes)
        first = changes[0].clip
        takes_back_video = self._is_whole and self._states.of(first).cuts == (extent(first),)
        for row in list(self._own.values()):
            covered = sum(end - start for (start, end), _ in changed.within(row.span))
            length = row.span[1] - row.span[0]
            stands_for_clip = row.span == ALL_TIME and takes_back_video
            if row.drop is not None and (stands_for_clip or covered >= length - 1e-6):
                self._update(row.line, drop=None)
        others, tracks = self._edits(), {}
        for change in changes:
            clip, whole = change.clip, extent(change.clip)
            rows = others.of_record(self._source, clip.listed_caption)
            if rows not in tracks:
                tracks[rows] = dropped_time(rows.rows)
            if (now := cuts_of(clip, tracks[rows])) == change.value:
                continue
            drops_all = change.value == (whole,)
            cells = [(whole, False)] if now and not drops_all else []
            cells += [
                (ALL_TIME if drops_all and self._is_whole else cut, True) for cut in change.value
            ]
            for span, drop in cells:
                tracks[rows].set(span, drop or None)
                self._add(Edit(self._source, *_times(span)), drop=drop)

    def set_cells(self, field: str, changes: list[Change]) -> None:
        """Sets the caption or the crop. No other clip's changes."""
        if not changes:
            return
        anchors = [self._anchor(change.clip) for change in changes]
        replaced = {(anchor.span, anchor.old_caption) for anchor in anchors}
        reverted = {change.clip.number for change in changes if change.value is None}
        judged, users = list(judge(self._clips, self._edits())), defaultdict(set)
        for clip, state, rows in judged:
            for row in rows:
                if getattr(row, field) and getattr(row, field) == getattr(state, field):
                    users[row.line].add(clip.number)
        changed = {change.clip.number for change in changes}
        for line, row in list(self._own.items()):
            is_replaced = (row.span, row.old_caption) in replaced and users[line] <= changed
            if getattr(row, field) and (is_replaced or (users[line] and users[line] <= reverted)):
                self._update(line, **{field: None})
        wanted = {clip.number: getattr(state, field) for clip, state, _ in judged}
        wanted |= {change.clip.number: change.value for change in changes}
        # A row may reach further than its clip, so a second pass gives other records theirs back.
        for numbers in (changed, wanted):
            for clip, state, _ in list(judge(self._clips, self._edits())):
                if clip.number in numbers and getattr(state, field) != wanted[clip.number]:
                    anchor = self._anchor(clip)
                    if clip.number in changed or (anchor.span, anchor.old_caption) not in replaced:
                        value = wanted[clip.number] or self._own_value(clip, field)
                        self._add(anchor, **{field: value})

    def _own_value(self, clip: Clip, field: str) -> Any:
        """Returns a cell that gives a clip back what it had, under a row that others still need."""
        if value := (0.0, 0.0, 1.0, 1.0) if field == "crop" else self._states.own_caption(clip):
            return value
        raise UsageError(
            f"A clip of {self._source} shares its caption's row with others, and has none of its "
            "own to go back to. Type one, or undo the captions of all those clips at once."
        )

    def _anchor(self, clip: Clip) -> Edit:
        """Returns an empty row that is about this clip, and spares those that overlap it."""
        start, end = ALL_TIME if self._is_whole else extent(clip)
        middle, others = sum(clip.outcome.span or (0, 0)) / 2, self._middles
        for other in others[(start - _APART_SECONDS <= others) & (others <= end + _APART_SECONDS)]:
            if other < middle - _APART_SECONDS:
                start = max(start, (other + middle) / 2)
            elif other > middle + _APART_SECONDS:
                end = min(end, (other + middle) / 2)
        twins = (self._clips[n] for n in np.flatnonzero((start <= others) & (others <= end)))
        differ = any(twin.listed_caption != clip.listed_caption for twin in twins)
        old_caption = clip.listed_caption.strip() if differ else ""
        return Edit(self._source, *_times((start, end)), old_caption=old_caption or None)

    def _edits(self) -> Edits:
        return Edits(replace(row, source=self._source) for row in self._own.values())

    def _update(self, line: int, **cells: Any) -> None:
        if self._rows[line].source not in self._states.catalog.sources:
            cells["source"] = self._source  # it was renamed, and a changed row would not find it
        self._own[line] = replace(self._own[line], **cells)
        self._rows[line] = replace(self._rows[line], **cells)

    def _add(self, anchor: Edit, **cells: Any) -> None:
        """Writes cells where no later row overrules them: in the anchor's row, or in a new one."""
        last, line = self._last, self._reusable.get((anchor.span, anchor.old_caption))
        if last is None and line and self._rows[line].source == self._source:
            self._update(line, **cells)
            return
        new = replace(anchor, line=next(reversed(self._rows), 0) + 1, **cells)
        goes_on = last and last.end == new.start is not None and last.cells[2:] == new.cells[2:]
        if last and (last.span, last.old_caption) == (new.span, new.old_caption):
            self._update(last.line, **cells)
        elif last and goes_on and "drop" in cells:
            self._update(last.line, end=new.end)
        else:
            last = self._own[new.line] = self._rows[new.line] = new
        self._last = self._own[last.line]


def _times(span: Span) -> tuple[float | None, float | None]:
    if span == ALL_TIME:
        return None, None
    return round(float(span[0]), 3), round(float(span[1]), 3)


def _topmost(rows: Iterable[Edit]) -> dict[tuple[Span, str | None], int]:
    """Returns the lines of the rows that no later one overlaps, by their span and old caption."""
    lines, later = {}, Track[bool]()
    for row in reversed(list(rows)):
        if not any(later.within(row.span)):
            lines[row.span, row.old_caption] = row.line
        later.set(row.span, True)
    return lines
