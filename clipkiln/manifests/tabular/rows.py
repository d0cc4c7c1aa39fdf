"""Turns a table's rows into records."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache

from clipkiln.errors import BadInput, UsageError, did_you_mean
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import SOURCE_SUFFIXES, VIDEO_SUFFIXES, suffix
from clipkiln.manifests.tabular import cells, classes, columns, times
from clipkiln.manifests.tabular.grid import BadRow, Row, Table
from clipkiln.records import Record

_TOTALS = frozenset({"Total", "TOTAL", "Total:", "Totals", "Grand Total", "Sum"})


@dataclass(frozen=True)
class Layout:
    """How a dataset's table differs from one with the usual column names."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """The column for each role. A path template is ignored if some column holds paths."""
    folders: Callable[[Row], Iterable[str]] = lambda row: ("", "videos")
    """Where to look for a file that the table names only by its id."""
    aliases: Callable[[str], Iterable[str]] = lambda name: (name,)
    """The names, without extension, that such a file may have."""
    expand: Callable[[Row], Iterable[Row]] | None = None
    """Rewrites one row as any number of rows, before their roles are read."""
    prefer: str = ""
    """The ending of a sibling file that is used where it exists."""


def with_captions(manifest: Manifest, record: Record, captions: list[str]) -> list[Record]:
    """Makes the records for an entry that has several captions, as `captions=` asks."""
    if len(captions) > 1 and manifest.options.captions == "first":
        extra = {**record.extra, "other_captions": captions[1:]}
        return [replace(record, caption=captions[0], extra=extra)]
    return [replace(record, caption=each, extra=dict(record.extra)) for each in captions] or [
        record
    ]


def read_rows(manifest: Manifest, table: Table, layout: Layout) -> Entries:
    _check_choices(manifest, table)

    @lru_cache(256)
    def bind(names: tuple[str, ...]) -> _Binding:
        return _Binding(manifest, layout, names, table.decimal_comma)

    whole = bind(tuple(table.columns))
    if table.columns and not whole.template and "path" not in whole.roles:
        raise UsageError(
            f"{manifest.name} has no column of paths among: {', '.join(table.columns):.300}. "
            "Name it with columns.path=NAME, or give a template such as columns.path={id}.mp4."
        )
    fixed = not table.ragged and not layout.expand
    for line, row in table.rows():
        if isinstance(row, BadInput):
            yield manifest.reject(line, row.source if isinstance(row, BadRow) else "", row)
            continue
        try:
            parts = list(layout.expand(row)) if layout.expand else [row]
        except BadInput as error:
            yield manifest.reject(line, whole.source_if_any(row), error)
            continue
        for part in parts:
            binding = whole if fixed else bind(tuple(part))
            try:
                yield from binding.records(line, part)
            except BadInput as error:
                yield manifest.reject(line, binding.source_if_any(part), error)


def _check_choices(manifest: Manifest, table: Table) -> None:
    for role, choice in manifest.options.columns.items():
        for name in columns.named_in(str(choice or "")):
            if columns.find(name, table.columns):
                continue
            rows = (row for _, row in table.rows() if isinstance(row, dict))
            if not (table.ragged and any(columns.find(name, row) for row in rows)):
                raise UsageError(
                    f"columns.{role}: {manifest.name} has no column {name!r}. "
                    f"{did_you_mean(name, table.columns)}"
                )


class _Binding:
    """Matches one set of columns to roles, and makes records from rows that have them."""

    def __init__(
        self, manifest: Manifest, layout: Layout, names: tuple[str, ...], decimal_comma: bool
    ) -> None:
        self.manifest, self.layout, self.decimal_comma = manifest, layout, decimal_comma
        chosen = dict(layout.columns)
        if any(columns.key(name) in columns.FILE_COLUMNS for name in names):
            chosen.pop("path", None)
        chosen |= {role: str(name or "") for role, name in manifest.options.columns.items()}
        path = chosen.get("path", "")
        self.template = columns.Template(path, names) if "{" in path else None
        self.guessed_suffix = bool(self.template) and "path" not in manifest.options.columns
        self.roles = {
            role: column
            for role, name in chosen.items()
            if name and "{" not in name and (column := columns.find(name, names))
        }
        for role, usual in columns.USUAL.items():
            free = [name for name in names if name not in self.roles.values()]
            found = [name for each in usual for name in free if columns.key(name) == each]
            if found and role not in chosen:
                self.roles[role] = found[0]
                if len(found) > 1 and _is_file_column(found[0]) == _is_file_column(found[1]):
                    manifest.note(
                        f"the {role} is read from {found[0]}, not {found[1]}. "
                        f"columns.{role}= chooses another."
                    )
        self._note_unused_times(names, chosen)
        self.used = set(self.roles.values())
        if columns.key(self.roles.get("path", "")) in columns.ID_COLUMNS:
            self.used.remove(self.roles["path"])
        self.has_times = not self.roles.keys().isdisjoint(("start", "end", "duration"))
        self.has_frames = any("frame" in role for role in self.roles)

    def _note_unused_times(self, names: tuple[str, ...], chosen: Mapping[str, str]) -> None:
        spans = "(start|end)(frame|ms|msec|timems|millis)"
        spans += "|duration" if "start" in self.roles else ""
        unused = [name for name in names if re.fullmatch(spans, columns.key(name))]
        if unused and not {"end", "duration", "frame_count"} & {*self.roles, *chosen}:
            self.manifest.note(
                f"{' and '.join(unused)} went to extra and set no span. A span takes columns.end "
                "or columns.duration in seconds, or columns.first_frame and columns.frame_count."
            )

    def source(self, row: Row) -> str:
        if self.template:
            return self.template.fill(row)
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
        if source in _TOTALS and not manifest.locator.has(self._path(source, row)):
            manifest.note(f"line {line} holds totals, and is skipped.")
            return []
        by_role = {role: row.get(column) for role, column in self.roles.items()}
        captions = cells.captions(by_role["caption"]) if "caption" in by_role else []
        labels = cells.labels(by_role["label"]) if "label" in by_role else ()
        start, end = _span(by_role, self.decimal_comma) if self.has_times else (None, None)
        first_frame, frame_count = _frames(by_role) if self.has_frames else (None, None)
        record = Record(
            source=source,
            path=self._path(source, row),
            manifest=manifest.name,
            line=line,
            caption=captions[0] if captions else None,
            labels=classes.named(manifest, labels),
            start=start,
            end=end,
            first_frame=first_frame,
            frame_count=frame_count,
            split=cells.text(by_role["split"], "split") if "split" in by_role else None,
            extra={name: value for name, value in row.items() if name not in used},
        )
        return [record] if len(captions) < 2 else with_captions(manifest, record, captions)

    def _path(self, source: str, row: Row) -> str:
        manifest, ending = self.manifest, suffix(source)
        usual = ending if self.guessed_suffix else ""
        if usual or ending not in SOURCE_SUFFIXES:
            names = self.layout.aliases(source.removesuffix(usual))
            return manifest.locator.search(manifest.root, names, self.layout.folders(row), usual)
        path = manifest.locate(source)
        if self.layout.prefer and ending in VIDEO_SUFFIXES and "://" not in source:
            sibling = path[: -len(ending)] + self.layout.prefer
            return sibling if manifest.locator.has(sibling) else path
        return path


def _is_file_column(name: str) -> bool:
    return columns.key(name) in columns.FILE_COLUMNS


def _span(row: Row, decimal_comma: bool) -> tuple[float | None, float | None]:
    start = times.seconds(row.get("start"), "start", decimal_comma)
    end = times.seconds(row.get("end"), "end", decimal_comma)
    length = (
        times.seconds(row["duration"], "duration", decimal_comma) if "duration" in row else None
    )
    if end is None and length is not None:
        end = float(Decimal(str(start or 0)) + Decimal(str(length)))
    times.check_span(start, end)
    return start, end


def _frames(row: Row) -> tuple[int | None, int | None]:
    first = cells.count(row.get("first_frame"), "first_frame")
    count = cells.count(row.get("frame_count"), "frame_count")
    if written := cells.text(row.get("frame_range"), "frame_range"):
        if not (match := re.fullmatch(r"([0-9]{1,18}) *: *([0-9]{1,18})", written)):
            raise BadInput("bad_span", f"The frames are {written!r:.60}. Write them like 0:513.")
        first, count = int(match[1]), int(match[2]) - int(match[1])
    if count is not None and count <= 0:
        raise BadInput("bad_span", "The span holds no frames. Correct its frame numbers.")
    return first, count
