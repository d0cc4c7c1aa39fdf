"""Finds the rows in nested data: under a key, in an object by id, or in a list in each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from clipkiln.errors import BadInput, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import VIDEO_SUFFIXES, suffix
from clipkiln.manifests.splits import SPLITS
from clipkiln.manifests.tabular import cells, columns, grid, jsons
from clipkiln.manifests.tabular.grid import Row, Rows, Table


def open_json(manifest: Manifest, shape: jsons.Outline, rows: str | None) -> Table:
    """Opens the list or object that `rows` leads to; without `rows`, the likeliest one."""
    if shape.kind == "lines":
        return unnest(manifest, grid.ragged("jsonl", lambda: jsons.line_rows(manifest)), rows)
    members: Any = shape.members
    if rows is None and shape.kind == "object" and not is_by_id(manifest, members):
        return _open_object(manifest, shape)
    steps = [rows] if rows and rows in members else (rows or "").split(".")
    under: list[str] = []
    while steps and isinstance(members, dict) and steps[0] in members:
        members = members[steps[0]]
        under.append(steps.pop(0))

    def read() -> Rows:
        for line, key, value in jsons.entries(manifest, *under):
            yield from ((line, row) for row in entry_rows(key, value))

    return unnest(manifest, grid.ragged("json", read, ".".join(under)), ".".join(steps))


def is_by_id(manifest: Manifest, members: dict[str, Any]) -> bool:
    """Tells whether the keys of an object name videos or splits, and not columns or sections."""
    if any(map(grid.is_source, members)):
        return True
    if not members or _has_path_column(manifest, members):
        return False
    values = list(members.values())
    if all(isinstance(one, list) and all(isinstance(i, str) for i in one) for one in values):
        return True
    if len(values) > 1 and {name.lower() for name in members} <= SPLITS:
        return all(isinstance(one, list) for one in values)
    items = [one[0] for one in values if isinstance(one, list) and _holds_rows(one)]
    if any(columns.holds_files(name) for item in items for name in item):
        return False
    if grid.most(grid.names_a_file(manifest, name) for name in list(members)[:5]):
        return True
    shapes = {tuple(one) if isinstance(one, dict) else () for one in values}
    return len(values) > 1 and () not in shapes and bool(set.intersection(*map(set, shapes)))


def _open_object(manifest: Manifest, shape: jsons.Outline) -> Table:
    members = {} if any(map(grid.is_source, shape.members.values())) else shape.members
    lists = [k for k, v in members.items() if isinstance(v, list) and dict in map(type, v)]
    lists = lists or [k for k, v in members.items() if _holds_rows(v) and isinstance(v, dict)]
    if not lists or (_has_path_column(manifest, members) and _are_columns(members)):

        def read() -> Rows:
            document = {key: value for _, key, value in jsons.entries(manifest)}
            return enumerate(map(jsons.as_row, _by_column(document)), 1)

        return grid.ragged("json", read)
    tables = {name: open_json(manifest, shape, name) for name in lists}
    if len(lists) == 1:
        return tables[lists[0]]
    best = max(lists, key=lambda name: _promise(manifest, tables[name]))
    return replace(tables[best], other_lists=[name for name in lists if name != best])


def _promise(manifest: Manifest, table: Table) -> tuple[bool, int]:
    """Ranks a list by whether it names files, and then by how many roles it fills."""
    first = [cell for row in table.sample[:1] for cell in row.values()]
    has_files = any(grid.is_source(one) or grid.names_a_file(manifest, one) for one in first)
    return has_files, len([role for role in columns.USUAL if columns.usual(role, table.columns)])


def _has_path_column(manifest: Manifest, members: dict[str, Any]) -> bool:
    chosen = columns.named_in(manifest.options.columns.get("path", ""))
    return bool(columns.usual("path", members)) or any(columns.find(n, members) for n in chosen)


def _are_columns(members: dict[str, Any]) -> bool:
    return len(members) > 1 and all(isinstance(one, dict) for one in members.values())


def _by_column(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Turns an object of columns, as pandas writes, into rows. Any other object is one row."""
    parts = [dict(enumerate(v)) if isinstance(v, list) else v for v in document.values()]
    if not parts or not all(isinstance(p, dict) and p.keys() == parts[0].keys() for p in parts):
        return [document]
    return [{name: p[index] for name, p in zip(document, parts, strict=True)} for index in parts[0]]


def entry_rows(key: str | None, value: Any) -> Iterator[Row | BadInput]:
    """Yields the rows in one entry of an array, or of an object, whose key becomes a column."""
    if key is None:
        if isinstance(value, list):
            value = {str(number): cell for number, cell in enumerate(value, 1)}
        yield {"path": value} if grid.is_source(value) else jsons.as_row(value)
        return
    if isinstance(value, list) and value and all(isinstance(one, str) for one in value):
        role = "split" if key.lower() in SPLITS else "label"
        are_videos = all(suffix(one) in VIDEO_SUFFIXES for one in value)
        if role == "split" or (are_videos and not grid.is_source(key)):
            yield from (jsons.as_row({"path": one, role: key}) for one in value)
            return
    for item in value if isinstance(value, list) and _holds_rows(value) else [value]:
        if not isinstance(item, dict):
            first = item[0] if isinstance(item, list) and item else item
            item = {"label" if isinstance(first, int) else "caption": item}
        if key.lower() in SPLITS and isinstance(value, list) and _holds_rows(value):
            yield jsons.as_row({"split": key, **item})
        else:
            is_path = grid.is_source(key) or not any(map(columns.holds_files, item))
            yield jsons.as_row({**item, "path" if is_path else "key": key})


def _holds_rows(value: Any) -> bool:
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, list) and bool(items) and all(isinstance(i, dict) for i in items)


def lists_of_rows(sample: list[Row]) -> list[str]:
    found = (name for row in sample for name in row if _holds_rows(cells.nested(row[name])))
    return list(dict.fromkeys(found))


def unnested(row: Row, name: str) -> list[Row]:
    """Makes a row of each item in the column `name`, with the other columns of `row` added."""
    value = cells.nested(row.get(name))
    if isinstance(value, dict) and _holds_rows(value):
        value = [{f"{name}_key": key, **item} for key, item in value.items()]
    outer = {column: cell for column, cell in row.items() if column != name}
    ids = columns.usual("path", outer)  # An item's own id must not replace the video's.
    items = value if isinstance(value, list) else [value] if value else []
    return [
        outer | {f"{name}_{key}" if key in ids else key: cell for key, cell in item.items()}
        if isinstance(item, dict)
        else outer | {name: item}
        for item in items
    ]


def unnest(manifest: Manifest, table: Table, steps: str | None) -> Table:
    """Returns the table of the rows that lie at the dotted path `steps` inside each row."""
    name, _, rest = (steps or "").partition(".")
    if name in ("", "*"):
        return unnest(manifest, table, rest) if rest else table
    if name not in table.columns:
        hint = did_you_mean(name, table.columns)
        raise UsageError(f"rows: {manifest.name} has no key {name!r}. {hint:.300}")

    def read() -> Rows:
        for line, row in table.rows():
            inner = [row] if isinstance(row, BadInput) else unnested(row, name)
            if not inner:
                manifest.note(f"entries with nothing in {name} give no record.")
            yield from ((line, one) for one in inner)

    under = f"{table.under}.{name}".lstrip(".")
    return unnest(manifest, grid.ragged(table.kind, read, under), rest)
