"""`join=`: tables from outside, whose columns are added to the clips."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from clipkiln import files
from clipkiln.annotations.edits import Span, source_spelling
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.tabular import cells, columns, times
from clipkiln.manifests.tabular.opening import table_rows
from clipkiln.store.columns import BUILT_IN, as_text, type_of
from clipkiln.store.outcomes import Outcome, sample_key
from clipkiln.util.hashing import fingerprint
from clipkiln.util.wording import amount

_ROLES = ("key", "source", "start", "end")
_SAME_SECONDS = 0.002
_MOST_SHOWN = 5


class JoinRow(msgspec.Struct, frozen=True):
    file: str
    line: int
    key: str | None
    source: str | None
    start: float | None
    end: float | None
    cells: dict[str, str]

    def applies_to(self, key: str, span: Span | None) -> bool:
        """Whether the clip has the row's key, if it has one, and its middle lies in its span."""
        middle = sum(span) / 2 if span else self.start or 0
        return self.key in (None, key) and (self.start or 0) <= middle < (self.end or math.inf)

    def has_span(self, span: Span | None) -> bool:
        if span is None or self.start is None or self.end is None:
            return False
        return max(abs(self.start - span[0]), abs(self.end - span[1])) < _SAME_SECONDS


def rows_for_clip(rows: Iterable[JoinRow], key: str, span: Span | None) -> list[JoinRow]:
    """Returns at most one row of each file. A row with just the clip's span beats wider ones."""
    by_file: dict[str, list[JoinRow]] = defaultdict(list)
    for row in rows:
        if row.applies_to(key, span):
            by_file[row.file].append(row)
    chosen = []
    for found in by_file.values():
        first, *others = [row for row in found if row.has_span(span)] or found
        if others:
            raise UsageError(
                f"{first.file}:{others[0].line}: this row and line {first.line} are both about the "
                f"clip {key}{f' of {first.source}' if first.source else ''}. Keep one of them, or "
                "tell them apart with the columns start and end, or key."
            )
        chosen.append(first)
    return chosen


class Joins:
    """The rows of all the tables. The `taken` columns, which clips already have, are not read."""

    def __init__(self, paths: Sequence[str], taken: Collection[str]) -> None:
        self._taken = {name.lower() for name in (*taken, *BUILT_IN)}
        self._ignored: dict[str, set[str]] = defaultdict(set)
        self._rows = [row for path in paths for row in self._read(path)]
        self._by_name: dict[str, list[JoinRow]] = defaultdict(list)
        texts: dict[str, set[str]] = defaultdict(set)
        for row in self._rows:
            name = row.key.partition("_")[0] if row.key else source_spelling(row.source or "")
            self._by_name[name].append(row)
            for column, text in row.cells.items():
                texts[column].add(text)
        self.types = {column: type_of(found) for column, found in texts.items()}
        """The type of each column that is added."""
        self.identity = fingerprint(self._rows)

    def of(self, record_key: str, source: str) -> list[JoinRow]:
        """Returns the rows that may be about a record's clips."""
        names = (record_key, source_spelling(source)) if self._rows else ()
        return [row for name in names for row in self._by_name.get(name, ())]

    def notes(self, outcomes: Iterable[Outcome]) -> Iterator[str]:
        """Names the rows that match none of these records' clips, and the columns not read."""
        for file, names in self._ignored.items():
            yield f"{file}: the clips keep their own {', '.join(sorted(names))}."
        unused = {(row.file, row.line): row for row in self._rows}
        for outcome in outcomes if unused else ():
            clips = [(sample_key(outcome.key, n), c.span) for n, c in enumerate(outcome.clips)]
            for row in self.of(outcome.key, outcome.source):
                if not clips or any(row.applies_to(*clip) for clip in clips):
                    unused.pop((row.file, row.line), None)
        for row in list(unused.values())[:_MOST_SHOWN]:
            yield (
                f"{row.file}:{row.line}: the row for {row.key or row.source} matches no clip. "
                "Compare it with the output of clipkiln clips."
            )
        if len(unused) > _MOST_SHOWN:
            yield f"join has {amount(len(unused), 'row')} in all matching no clip."

    def _read(self, path: str) -> Iterator[JoinRow]:
        name = files.redact(path)
        for line, row in table_rows(path, *_ROLES):
            try:
                if isinstance(row, BadInput):
                    raise row
                yield self._row(name, line, row)
            except BadInput as error:
                raise UsageError(f"{name}:{line}: {error.message}") from None

    def _row(self, file: str, line: int, row: dict[str, Any]) -> JoinRow:
        found = {role: column for role in _ROLES if (column := columns.find(role, row))}
        values = {role: row[column] for role, column in found.items()}
        key, source = (cells.text(values.get(role), role) for role in ("key", "source"))
        if not (key or source):
            raise BadInput(
                "bad_row",
                f"The row names no clip: its columns are {', '.join(row)}. Give it a key or a "
                "source, as clipkiln clips shows them.",
            )
        start, end, _, _ = times.span(values, "seconds", decimal_comma=True)
        own = {column: cell for column, cell in row.items() if column not in found.values()}
        for column in [column for column in own if column.lower() in self._taken]:
            self._ignored[file].add(column)
            del own[column]
        texts = {column: as_text(cell) or "" for column, cell in own.items() if column}
        return JoinRow(file, line, key, source, start, end, texts)
