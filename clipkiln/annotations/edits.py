"""Reads an edits file: a table that drops seconds, replaces captions and crops clips."""

import functools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clipkiln import files
from clipkiln.annotations.clip_edits import Crop as Crop
from clipkiln.annotations.clip_edits import Edit as Edit
from clipkiln.annotations.clip_edits import RecordEdits
from clipkiln.annotations.tracks import Span as Span
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.source_names import source_spelling as source_spelling
from clipkiln.manifests.tabular import cells, columns, times
from clipkiln.manifests.tabular.opening import table_rows
from clipkiln.store.outcomes import Outcome
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import amount

COLUMNS = ("source", "start", "end", "drop", "caption", "crop", "old_caption")

# Spreadsheets save TRUE and FALSE in their own language.
_YES = ("1", "true", "yes", "y", "x", "drop", "wahr", "vrai", "verdadero", "vero", "waar")
_NO = ("0", "false", "no", "n", "keep", "falsch", "faux", "falso", "onwaar")
# An apostrophe keeps a spreadsheet from taking such a cell for a formula.
_ESCAPED = re.compile(r"^'(?='*[-=+@])")
_MOST_SHOWN = 5
_UNEDITED = RecordEdits()


@dataclass(frozen=True)
class Placement:
    """The sources that a row applies to, as `source_spelling` writes them."""

    sources: tuple[str, ...]
    copies: tuple[str, ...] = ()
    """Identical copies of those, which take the row's drop but not its caption or crop."""


class Edits:
    """The rows of an edits file, by source.

    `placements` holds, by `row_keys`, where the rows apply whose videos were renamed or copied.
    """

    def __init__(
        self,
        rows: Iterable[Edit] = (),
        name: str = "",
        placements: Mapping[str, Placement] | None = None,
    ) -> None:
        self.rows, self.name, self.placements = list(rows), name, placements or {}
        self._by_source: dict[str, list[Edit]] = defaultdict(list)
        for key, row in zip(self.row_keys, self.rows, strict=True):
            placement = self.placements.get(key) or Placement((source_spelling(row.source),))
            for source in placement.sources:
                self._by_source[source].append(row)
            for source in placement.copies if row.drop is not None else ():
                self._by_source[source].append(replace(row, caption=None, crop=None))
        self._indexed: dict[tuple[str, str], RecordEdits] = {}
        self._selected = {_words(row.old_caption) for row in self.rows}

    @functools.cached_property
    def row_keys(self) -> list[str]:
        """A name for each row, which stays when other rows are added or removed."""
        keys, seen = [], Counter[str]()
        for row in self.rows:
            seen[key := fingerprint(source_spelling(row.source), row.cells)] += 1
            keys.append(f"{key}-{seen[key]}")
        return keys

    @property
    def identity(self) -> str:
        """The fingerprint of the rows; empty if there are none."""
        return fingerprint(self.row_keys) if self.rows else ""

    def of(self, source: str) -> Sequence[Edit]:
        """Returns the rows that apply to a source, which may call it by an earlier name."""
        return self._by_source.get(source_spelling(source), ()) if self.rows else ()

    def identities(self) -> dict[str, str]:
        """Returns the fingerprint of each edited source's rows, by its `source_spelling`."""
        listed = self._by_source.items()
        return {source: fingerprint([row.cells for row in rows]) for source, rows in listed}

    def of_record(self, source: str, caption: str | None) -> RecordEdits:
        """Returns the edits of the record that has this source and this caption in the manifest."""
        if not (rows := self.of(source)):
            return _UNEDITED
        words = _words(caption) if _words(caption) in self._selected else ""
        if (source, words) not in self._indexed:
            own = (row for row in rows if _words(row.old_caption) in ("", words))
            self._indexed[source, words] = RecordEdits(own)
        return self._indexed[source, words]

    def notes(self, outcomes: Iterable[Outcome]) -> Iterator[str]:
        """Names the rows that have no effect. `outcomes` must hold those of all edited sources."""
        if not self.rows:
            return
        listed, used = set[int](), set[int]()
        for source, records in _by_source(o for o in outcomes if self.of(o.source)).items():
            listed.update(row.line for row in self.of(source))
            used.update(self._used_lines(source, records))
        unused = [row for row in self.rows if row.line not in used]
        for row in unused[:_MOST_SHOWN]:
            why = f"no source is called {row.source}. Write it as clipkiln scan shows it"
            if row.line in listed:
                why = f"{row.source} has no such clip, or a later row takes its place"
            yield f"{self.name}:{row.line}: the edit matches no clip, since {why}."
        if len(unused) > _MOST_SHOWN:
            yield f"{self.name} has {amount(len(unused), 'edit')} in all matching no clip."

    def _used_lines(self, source: str, records: Sequence[Outcome]) -> Iterator[int]:
        """A drop holds for any later clips too, and a record without clips may match any row."""
        captions = {"", *(_words(record.meta.get("caption")) for record in records)}
        unsampled = any(record.status not in ("built", "filtered", "failed") for record in records)
        end_seconds = max(map(_end_seconds, records))
        for row in self.of(source):
            drops = row.drop is not None and row.span[0] < end_seconds
            if (unsampled or drops) and _words(row.old_caption) in captions:
                yield row.line
        alone = len({record.span for record in records}) == 1
        for record in records:
            edits = self.of_record(source, record.meta.get("caption"))
            for edit in edits.of_clips([clip.span for clip in record.clips], alone):
                yield from (row.line for row in edit.rows)


def _end_seconds(record: Outcome) -> float:
    """Returns when the record's source ends, as far as is known; 0 for samples without video."""
    if record.facts:
        return math.inf if record.span else record.facts.duration
    return 0 if record.clips else math.inf


def _by_source(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    grouped = defaultdict(list)
    for outcome in outcomes:
        grouped[outcome.source].append(outcome)
    return grouped


def _words(caption: str | None) -> str:
    return " ".join(unicodedata.normalize("NFC", caption or "").split())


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
    says_nothing = not (found["drop"] or found["caption"] or found["crop"])
    if not found["source"] or says_nothing or unread_span:
        raise BadInput(
            "bad_row",
            f"The row's columns are {', '.join(row)}. Begin the file with the line "
            f"{','.join(COLUMNS)}; other columns may follow.",
        )
    values = {role: row[name] for role, name in found.items() if name}
    source, caption, old_caption = (
        _ESCAPED.sub("", cells.text(values.get(role), role) or "") or None
        for role in ("source", "caption", "old_caption")
    )
    if not source:
        raise BadInput("no_path", "The row has no source. Fill it in, or remove the row.")
    start, end, _, _ = times.span(values, "seconds", decimal_comma=True)
    drop, crop = _answer(values.get("drop")), _crop(values.get("crop"))
    return Edit(source, start, end, drop, caption, crop, old_caption, line)


def _answer(cell: Any) -> bool | None:
    word = (cells.text(cell, "drop") or "").lower().removesuffix(".0")
    if word and word not in (*_YES, *_NO):
        raise BadInput("bad_row", f"The drop is {cell!r:.60}. Write yes or no, or leave it empty.")
    return word in _YES if word else None


def _crop(cell: Any) -> Crop | None:
    text = " ".join(map(str, cell)) if isinstance(cell, list) else cells.text(cell, "crop")
    if not text:
        return None
    words = re.split(r",?\s+|;\s*", text.strip("[]() "))
    words = [word.replace(",", ".") for word in words] if words[1:] else words[0].split(",")
    try:
        left, top, right, bottom = (float(w[:-1]) / 100 if "%" in w else float(w) for w in words)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return left, top, right, bottom
    except ValueError:
        pass
    raise BadInput(
        "bad_row",
        f"The crop is {cell!r:.60}. Write the edges as left top right bottom, in shares from 0 "
        "to 1: 0 0 0.5 1 keeps the left half.",
    )
