"""Turns a table's rows into records."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import SOURCE_SUFFIXES, VIDEO_SUFFIXES, suffix
from clipkiln.manifests.options import TIME_ROLES
from clipkiln.manifests.roles import advice, classes, implied
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.tabular import cells, columns, timecodes, times
from clipkiln.manifests.tabular.grid import BadRow, Row, Rows, Table, most
from clipkiln.records import Record

_WHOLE = (None, None, None, None)


def with_captions(manifest: Manifest, record: Record, captions: list[str]) -> list[Record]:
    """Makes the records for an entry that has several captions, as `captions=` asks."""
    if captions and manifest.options.captions == "variants":
        return [replace(record, caption=captions[0], variants=tuple(captions[1:]))]
    if len(captions) > 1 and manifest.options.captions == "first":
        extra = {**record.extra, "other_captions": captions[1:]}
        return [replace(record, caption=captions[0], extra=extra)]
    return [replace(record, caption=one, extra=dict(record.extra)) for one in captions] or [record]


def read_rows(manifest: Manifest, table: Table, layout: Layout) -> Entries:
    yield from make_records(manifest, table, reviewed(manifest, table, layout), table.rows())


def reviewed(manifest: Manifest, table: Table, layout: Layout) -> Layout:
    """Completes the layout, says how the table is read, and asks about what that leaves unused."""
    layout = implied.completed(manifest, table, layout)
    quiet = replace(manifest, notes=[])
    first = make_records(quiet, table, layout, enumerate(map(dict, table.sample[:5])))
    found = (
        isinstance(r, Record) and not files.is_url(r.path) and files.exists(r.path) for r in first
    )
    advice.review(manifest, table, layout, bool(table.media or manifest.members) or most(found))
    return layout


def binder(
    manifest: Manifest, layout: Layout, decimal_comma: bool = False
) -> Callable[[tuple[str, ...]], "Binding"]:
    return lru_cache(256)(lambda names: Binding(manifest, layout, names, decimal_comma))


def make_records(manifest: Manifest, table: Table, layout: Layout, rows: Rows) -> Entries:
    bind = binder(manifest, layout, table.decimal_comma)
    binding = bind(tuple(table.columns))
    for line, row in rows:
        if isinstance(row, BadInput):
            yield manifest.reject(line, row.source if isinstance(row, BadRow) else "", row)
            continue
        if table.ragged:
            binding = bind(tuple(row))
        try:
            parts = binding.parts(row) if binding.rewrites or table.kind != "csv" else (row,)
        except BadInput as error:
            yield manifest.reject(line, binding.source_if_any(row), error)
            continue
        for part in parts:
            try:
                yield from binding.records(line, part)
            except BadInput as error:
                yield manifest.reject(line, binding.source_if_any(part), error)


class Binding:
    """Matches one set of columns to roles, and makes records from rows that have them."""

    def __init__(
        self, manifest: Manifest, layout: Layout, names: tuple[str, ...], decimal_comma: bool
    ) -> None:
        self.manifest, self.layout, self.decimal_comma = manifest, layout, decimal_comma
        self.unit = manifest.options.time_unit or layout.time_unit or "seconds"
        self.roles: dict[str, str] = {}
        self.computed: dict[str, columns.Getter] = {}
        """Templates and queries, whose results join the row as columns of their own."""
        for role, choice in layout.roles(manifest.options.columns, names).items():
            if choice:
                column = None if "{" in choice else columns.find(choice, names)
                self.roles[role] = column or choice
                if not column:
                    self.computed[choice] = columns.getter(choice, names)
        path = self.roles.get("path", "")
        self.guessed_suffix = "{" in path and "path" not in manifest.options.columns
        self.folders = [columns.getter(one, names) if "{" in one else one for one in layout.folders]
        self.used = set(self.roles.values())
        if path in names and columns.key(path) in columns.ID_COLUMNS:
            self.used.remove(path)
        self.has_times = not TIME_ROLES.isdisjoint(self.roles)
        self.rewrites = bool(self.computed or layout.replace or "span" in self.roles)
        self.clock = lru_cache(1024)(timecodes.clock)
        self.label_id = classes.id_column(self.roles.get("label"), names)

    def parts(self, row: Row) -> list[Row]:
        """Adds the computed columns to a row, and splits it into one row for each span."""
        for name, pieces in self.layout.replace.items():
            if found := columns.find(name, row):
                for old, new in pieces.items():
                    row[found] = (cells.text(row[found], name) or "").replace(old, new)
        for choice, get in self.computed.items():
            row[choice] = get(row)
        if "span" in self.roles:
            column = self.roles["span"]
            spans = times.listed_spans(row.get(column))
            return [row] if spans is None else self._zipped(row, column, spans)
        if "end" in self.roles and type(row.get(column := self.roles["end"])) is list:
            return self._zipped(row, column, row[column])
        return [row]

    def _zipped(self, row: Row, column: str, spans: list[Any]) -> list[Row]:
        """Makes a row for each of the spans in `column`, with its own item of the other lists."""
        lists = {column: spans}
        paired = [self.roles[role] for role in ("start", "caption", "label") if role in self.roles]
        for name in row if self.layout.lists_follow_spans else paired:
            items = cells.as_list(row.get(name))
            if items is not None and len(items) == len(spans):
                lists[name] = items
            elif items and name == self.roles.get("caption"):
                raise BadInput(
                    "bad_row",
                    f"The row has {len(spans)} spans, but {len(items)} captions. Pair them.",
                )
        if not spans and self.layout.lists_follow_spans:
            raise BadInput("bad_row", f"The row has no spans. Fill in {column}, or remove the row.")
        by_span = zip(*lists.values(), strict=True) if spans else [[None] * len(lists)]
        return [row | dict(zip(lists, items, strict=True)) for items in by_span]

    def source(self, row: Row) -> str:
        value = row.get(self.roles.get("path", "\0"))
        if isinstance(value, dict) and value.get("bytes") is None:  # Hugging Face's Video type
            value = value.get("path", value)
        if source := cells.text(value, "path"):
            return source
        raise BadInput("no_path", "The row has no path. Fill it in, or remove the row.")

    def source_if_any(self, row: Row) -> str:
        try:
            return self.source(row)
        except BadInput:
            return ""

    def records(self, line: int, row: Row) -> list[Record]:
        manifest, used = self.manifest, self.used
        source = self.source(row)
        name = source.rpartition(".")[0] if self.guessed_suffix else source
        if name in cells.TOTALS and not manifest.locator.has(self._path(source, row)):
            manifest.note(f"line {line} holds totals, and is skipped.")
            return []
        by_role = {role: row.get(column) for role, column in self.roles.items()}
        captions = cells.captions(by_role["caption"]) if "caption" in by_role else []
        if source[0] == '"':  # Every cell was quoted twice.
            source, captions = cells.unquoted(source), list(map(cells.unquoted, captions))
        labels = self._one_hot(row) if self.layout.one_hot else cells.labels(by_role.get("label"))
        if self.label_id and len(labels) == 1:
            classes.keep_id(manifest, labels[0], row.get(self.label_id))
        path = self._path(source, row)

        def timecode(cell: str, is_length: bool) -> float:
            return self.clock(manifest.or_member(source, path)).seconds(cell, is_length)

        start, end, first_frame, frame_count = (
            times.span(by_role, self.unit, self.decimal_comma, timecode)
            if self.has_times
            else _WHOLE
        )
        record = Record(
            source=source,
            path=path,
            manifest=manifest.name,
            line=line,
            caption=captions[0] if captions else None,
            labels=labels and classes.named(manifest, labels),
            start=start,
            end=end,
            first_frame=first_frame,
            frame_count=frame_count,
            split=cells.text(by_role["split"], "split") if "split" in by_role else None,
            extra={name: value for name, value in row.items() if name not in used},
        )
        return [record] if len(captions) < 2 else with_captions(manifest, record, captions)

    def _one_hot(self, row: Row) -> tuple[str | int, ...]:
        names = self.layout.one_hot
        value = [row.get(name) for name in names] if names[1:] else row.get(names[0]) or []
        if (flags := cells.flags(value)) is None or len(flags) == 1:
            raise BadInput("bad_row", f"The labels are {value!r:.60}. Write each as 0 or 1.")
        for class_id, name in enumerate(names if names[1:] else ()):
            classes.keep_id(self.manifest, name, class_id)
        return tuple(names[n] if names[1:] else n for n, flag in enumerate(flags) if flag)

    def _path(self, source: str, row: Row) -> str:
        manifest, ending, prefix = self.manifest, suffix(source), self.layout.prefix
        usual = ending if self.guessed_suffix else ""
        if usual or ending not in SOURCE_SUFFIXES:
            name = source.removesuffix(usual)
            other = name.removeprefix(prefix) if name.startswith(prefix) else prefix + name
            names = dict.fromkeys((name, other))
            return manifest.locator.search(manifest.root, names, self._folders(row), usual)
        path = manifest.locate(source)
        if self.layout.prefer and ending in VIDEO_SUFFIXES and "://" not in source:
            sibling = path[: -len(ending)] + self.layout.prefer
            return sibling if manifest.locator.has(sibling) else path
        return path

    def _folders(self, row: Row) -> Iterator[str]:
        for folder in self.folders:
            with suppress(BadInput):  # The row lacks a column that this folder is named after.
                name = folder if isinstance(folder, str) else folder(row)
                yield from dict.fromkeys((name, name.replace(" ", "_")))
