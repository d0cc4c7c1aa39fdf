"""A person's edits: a table that drops clips and replaces captions, by source and time."""

import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.tabular import cells, columns, times
from clipkiln.manifests.tabular.opening import table_rows
from clipkiln.store.outcomes import Outcome
from clipkiln.util.wording import amount

COLUMNS = ("source", "start", "end", "drop", "caption")
Span = tuple[float, float]

# Spreadsheets save TRUE and FALSE in their own language.
_YES = ("1", "true", "yes", "y", "x", "drop", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("0", "false", "no", "n", "keep", "falsch", "faux", "falso", "onwaar")
# An apostrophe keeps a spreadsheet from taking such a cell for a formula.
_ESCAPED = re.compile(r"^'(?='*[-=+@])")
_MOST_SHOWN = 5


@dataclass(frozen=True)
class Edit:
    """One row. A cell that is empty is None, and has no say."""

    source: str
    start: float | None = None
    end: float | None = None
    drop: bool | None = None
    caption: str | None = None
    line: int = 0

    def applies_to(self, span: Span | None) -> bool:
        """Whether the clip's middle lies in the row's span. A row without one takes every clip."""
        if span is None:
            return not self.start and self.end is None
        middle = round(sum(span) / 2, 6)
        return (self.start or 0) <= middle and (self.end is None or middle < self.end)


class Edits:
    """The rows of an edits file, by source."""

    def __init__(self, rows: Iterable[Edit] = (), name: str = "") -> None:
        self.rows, self.name = list(rows), name
        self._by_source: dict[str, list[Edit]] = {}
        for row in self.rows:
            self._by_source.setdefault(source_spelling(row.source), []).append(row)

    def of(self, source: str) -> Sequence[Edit]:
        return self._by_source.get(source_spelling(source), ()) if self.rows else ()

    def at(self, source: str, span: Span | None) -> Edit:
        """Returns what the rows say about one clip. Where they disagree, the later row wins."""
        drop = caption = None
        for row in self.of(source):
            if row.applies_to(span):
                drop, caption = drop if row.drop is None else row.drop, row.caption or caption
        return Edit(source, drop=drop, caption=caption)

    def notes(self, outcomes: Iterable[Outcome]) -> Iterator[str]:
        """Names the rows that apply to no clip. A record that has no status yet may match any."""
        if not self.rows:
            return
        unused, listed = set(self.rows), set()
        for outcome in outcomes:
            sampled = outcome.status in ("built", "filtered", "failed")
            for row in self.of(outcome.source):
                listed.add(row.source)
                if not sampled or any(row.applies_to(clip.span) for clip in outcome.clips):
                    unused.discard(row)
        for row in sorted(unused, key=lambda row: row.line)[:_MOST_SHOWN]:
            why = (
                f"{row.source} has no clip whose middle lies in that span"
                if row.source in listed
                else f"no source is called {row.source}. Write it as clipkiln scan shows it"
            )
            yield f"{self.name}:{row.line}: the edit matches no clip, since {why}."
        if len(unused) > _MOST_SHOWN:
            yield f"{self.name} has {amount(len(unused), 'edit')} in all matching no clip."


def read_edits(path: str) -> Edits:
    """Reads an edits file. Any row that cannot be read raises UsageError, so that none is lost."""
    name, rows = files.redact(path), []
    for line, row in table_rows(path, *COLUMNS):
        try:
            if isinstance(row, BadInput):
                raise row
            rows.append(_edit(row, line))
        except BadInput as error:
            raise UsageError(f"{name}:{line}: {error.message}") from None
    return Edits(rows, name)


def column_names(header: Collection[str]) -> dict[str, str | None]:
    """Returns what a file with this header calls each of COLUMNS; None for one that it lacks."""
    found = {role: columns.find(role, header) for role in COLUMNS}
    for role in ("start", "end"):
        found[role] = next(iter(columns.usual(role, header)), None)
    return found


def _edit(row: dict[str, Any], line: int) -> Edit:
    found = column_names(row)
    # A span under other names must not pass for none, which would mean the whole source.
    unread_span = not (found["start"] or found["end"]) and row.keys() - found.values()
    if not found["source"] or not (found["drop"] or found["caption"]) or unread_span:
        raise BadInput(
            "bad_row",
            f"The row's columns are {', '.join(row)}. Begin the file with the line "
            f"{','.join(COLUMNS)}; other columns may follow.",
        )
    values = {role: row[name] for role, name in found.items() if name}
    source, caption = (
        _ESCAPED.sub("", cells.text(values.get(role), role) or "") for role in ("source", "caption")
    )
    if not source:
        raise BadInput("no_path", "The row has no source. Fill it in, or remove the row.")
    start, end, _, _ = times.span(values, "seconds", decimal_comma=True)
    return Edit(source, start, end, _answer(values.get("drop")), caption or None, line)


def _answer(cell: Any) -> bool | None:
    word = (cells.text(cell, "drop") or "").lower().removesuffix(".0")
    if word and word not in (*_YES, *_NO):
        raise BadInput("bad_row", f"The drop is {cell!r:.60}. Write yes or no, or leave it empty.")
    return word in _YES if word else None


def source_spelling(source: str) -> str:
    """Makes the ways of writing one path equal: its accents, its slashes and a leading `./`."""
    return posixpath.normpath(unicodedata.normalize("NFC", files.redact(source)).replace("\\", "/"))
