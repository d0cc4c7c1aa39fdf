"""Readers of tables: any table with usual column names, and those of public datasets."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import MEDIA_SUFFIXES
from clipkiln.manifests.tabular import cells, columns, jsons, sheets
from clipkiln.manifests.tabular.delimited import open_delimited
from clipkiln.manifests.tabular.grid import SAMPLE_ROWS, Row, Table, is_source
from clipkiln.manifests.tabular.rows import Layout, read_rows


def open_table(manifest: Manifest) -> Table | None:
    """Opens the file as the kind of table that its content shows; None if it is no table."""
    if not manifest.is_file or manifest.suffix in MEDIA_SUFFIXES:
        return None
    if manifest.head.startswith(b"PAR1") or manifest.suffix == ".parquet":
        return sheets.open_parquet(manifest)
    if manifest.head.startswith(b"PK\x03\x04") and manifest.suffix not in (".zip", ".ods"):
        return sheets.open_xlsx(manifest)
    if shape := manifest.once(jsons.outline):
        return jsons.open_json(manifest, shape)
    return open_delimited(manifest) if manifest.is_text else None


def column_keys(manifest: Manifest) -> set[str]:
    table = manifest.once(open_table)
    return set(map(columns.key, table.columns)) if table else set()


_OPENERS: dict[str, Callable[[Manifest], Table | None]] = {
    "csv": open_delimited,
    "tsv": lambda manifest: open_delimited(manifest, "\t"),
    "json": open_table,
    "jsonl": lambda manifest: jsons.open_json(manifest, jsons.Outline("lines", {})),
    "parquet": sheets.open_parquet,
    "xlsx": sheets.open_xlsx,
}


def _required(manifest: Manifest, table: Table | None) -> Table:
    if table is None:
        raise UsageError(f"{manifest.name} holds no table. Check the file, or leave format= out.")
    return table


@dataclass(frozen=True)
class AnyTable:
    """Reads a table whose columns have usual names, or names that `columns.*` gives."""

    kind: str

    def detect(self, manifest: Manifest) -> bool:
        table = manifest.once(open_table)
        return table is not None and table.kind == self.kind

    def read(self, manifest: Manifest) -> Entries:
        table = _required(manifest, _OPENERS[self.kind](manifest) if manifest.is_file else None)
        layout = _headerless(manifest, table) if table.columns[:1] == ["1"] else Layout()
        return read_rows(manifest, table, layout)


def _headerless(manifest: Manifest, table: Table) -> Layout:
    rows = [row for _, row in islice(table.rows(), SAMPLE_ROWS) if isinstance(row, dict)]
    path = max(table.columns, key=lambda name: sum(1 for row in rows if is_source(row.get(name))))
    others = [name for name in table.columns if name != path]
    if not others or manifest.options.columns:
        return Layout({"path": path})
    if len(others) == 1 and all(str(row.get(others[0]) or 0).isdigit() for row in rows):
        return Layout({"path": path, "label": others[0]})
    raise UsageError(
        f"{manifest.name} has no header, so column {others[0]} could hold captions or labels. "
        f"Add a header, or set columns.caption={others[0]} or columns.label={others[0]}."
    )


@dataclass(frozen=True)
class DatasetTable:
    """Reads a public dataset's table, which is recognised by the columns in `signature`."""

    signature: str
    layout: Layout = field(default_factory=Layout)

    def detect(self, manifest: Manifest) -> bool:
        return set(map(columns.key, self.signature.split())) <= manifest.once(column_keys)

    def read(self, manifest: Manifest) -> Entries:
        return read_rows(manifest, _required(manifest, manifest.once(open_table)), self.layout)


class SomethingSomething(DatasetTable):
    def detect(self, manifest: Manifest) -> bool:
        is_test_set = manifest.suffix == ".json" and manifest.once(column_keys) == {"id"}
        return is_test_set or super().detect(manifest)


def _cell(row: Row, name: str) -> str:
    value = row[name] if name in row else row.get(columns.find(name, row) or name)
    return cells.text(value, name) or ""


def _kinetics_folders(row: Row) -> Iterable[str]:
    label, split = _cell(row, "label"), _cell(row, "split")
    for top in dict.fromkeys(("", split, "videos", f"videos_{split}")):
        yield top
        for name in dict.fromkeys((label, label.replace(" ", "_"))) if label else ():
            yield f"{top}/{name}" if top else name


def _without_brackets(row: Row) -> Iterator[Row]:
    name = columns.find("template", row)
    yield {**row, name: re.sub(r"[\[\]]", "", _cell(row, name))} if name else row


def _panda_clips(row: Row) -> Iterator[Row]:
    """Splits a Panda-70M row, whose columns hold lists, into one row for each clip."""
    lists = {name: items for name in row if (items := cells.as_list(row[name])) is not None}
    stamps, caption = columns.find("timestamp", lists), columns.find("caption", lists)
    spans = lists.pop(stamps) if stamps else []
    if not spans or not all(isinstance(span, list) and len(span) == 2 for span in spans):
        raise BadInput("bad_row", "The timestamp is not a list of [start, end] pairs. Repair it.")
    if _is_filled(row, "caption") and (caption is None or len(lists[caption]) != len(spans)):
        raise BadInput(
            "bad_row", f"The row has {len(spans)} spans, but not a list of as many captions."
        )
    shared = {name: value for name, value in row.items() if name != stamps}
    for index, (start, end) in enumerate(spans):
        own = {name: items[index] for name, items in lists.items() if len(items) == len(spans)}
        yield {**shared, **own, "start": start, "end": end}


def _is_filled(row: Row, name: str) -> bool:
    return bool(row.get(columns.find(name, row) or name))


# The files are cut already; the times refer to the YouTube video, so they set no span.
KINETICS = DatasetTable(
    "youtube_id time_start time_end",
    Layout(
        {"path": "{youtube_id}_{time_start:06d}_{time_end:06d}.mp4", "start": "", "end": ""},
        folders=_kinetics_folders,
    ),
)
SSV2 = SomethingSomething(
    "id template",
    Layout(
        {"path": "{id}.webm", "label": "template", "caption": "label"},
        folders=lambda row: ("", "20bn-something-something-v2", "videos"),
        expand=_without_brackets,
    ),
)
WEBVID = DatasetTable(
    "videoid name page_dir", Layout({"path": "{page_dir}/{videoid}.mp4", "caption": "name"})
)
PANDA70M = DatasetTable(
    "videoID url timestamp caption", Layout({"path": "{videoID}.mp4"}, expand=_panda_clips)
)
OPENVID = DatasetTable("video caption aesthetic_score motion_score")
OPEN_SORA = DatasetTable("path text num_frames")
OPEN_SORA_PLAN = DatasetTable(
    "path cap", Layout({"frame_range": "frame_idx"}, prefer="_resize_1080p.mp4")
)
