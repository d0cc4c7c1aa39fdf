"""Makes records of a table's plainly clean rows in Arrow, with no Python object for each row.

Every test here errs on one side: a row in doubt goes to the row reader, which defines the result.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.files.sharing import public_folder
from clipkiln.manifests.columnar import SCHEMA, Clean
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import SOURCE_SUFFIX_PATTERN
from clipkiln.manifests.options import TIME_ROLES
from clipkiln.manifests.paired import member_stem
from clipkiln.manifests.roles import classes
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.roles.rows import Binding, make_records, reviewed
from clipkiln.manifests.splits import spelled
from clipkiln.manifests.tabular import cells
from clipkiln.manifests.tabular.blocks import SPACES, Block, blocks, mask
from clipkiln.manifests.tabular.grid import Table
from clipkiln.manifests.text import MAX_CELL

_NAME = r"[\w-][\w !$%&'()+,.;=\[\]~-]*"
_START = r"/|\./|[a-z][a-z0-9]+://(?:[\w.-]+:[0-9]+/)?"
_SOURCE = rf"^(?:{_START})?(?:{_NAME}/)*{_NAME}{SOURCE_SUFFIX_PATTERN}$"
"""A path that is found without the disk, and has neither secrets nor parts to normalise."""
_CONTROL_OR_SECRET = r"(?s)[\x00-\x08\x0b\x0c\x0e-\x1f]|://.*[@?#]|^(?:~?/|file:)"
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\t": "\\t", "\n": "\\n", "\r": "\\r"}


def read_clean(
    manifest: Manifest, table: Table, layout: Layout, by_row: int
) -> Iterator[tuple[Clean | None, Entries]]:
    """Yields each block's clean rows and its other entries. The first `by_row` count as others."""
    layout = reviewed(manifest, table, layout)
    binding = Binding(manifest, layout, tuple(table.columns), table.decimal_comma)
    found = blocks(manifest, table) if _is_simple(binding, table) else None
    if found is None:
        yield None, make_records(manifest, table, layout, table.rows())
    for block in found or ():
        rows = _Rows(binding, block, table.columns)
        first = np.flatnonzero(rows.kept)[:by_row]
        rows.kept[first], by_row = False, by_row - len(first)
        rest = iter(block.rest(rows.kept))
        yield rows.clean(), make_records(manifest, table, layout, rest)


def _is_simple(binding: Binding, table: Table) -> bool:
    return (
        not (binding.rewrites or binding.label_id or binding.layout.prefer)
        and not (binding.layout.one_hot or binding.manifest.members)
        and TIME_ROLES & binding.roles.keys() <= {"start", "end"}
        and binding.unit == "seconds"
        and "".join([binding.manifest.path, binding.manifest.root, *table.columns]).isprintable()
        and len({*table.columns}) == len(table.columns) > 0
    )


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _joined(*pieces: Any) -> pa.Array:
    """Concatenates columns and strings, giving null where any of them is null."""
    return pc.binary_join_element_wise(*pieces, "")


class _Rows:
    """A block's rows as records. `kept` marks those that the row reader would read alike."""

    def __init__(self, binding: Binding, block: Block, named: list[str]) -> None:
        self._manifest, self._lines = binding.manifest, block.lines
        self.kept = np.ones(len(block.lines), bool)
        columns = {name: self._plain(block.cells[name]) for name in block.cells.column_names}
        nothing = pa.nulls(len(self.kept), pa.string())
        of = {role: columns[name] for role, name in binding.roles.items()}
        self._path, self._source = self._located(self._plain_paths(of["path"]))
        self._caption = self._text(of.get("caption", nothing))
        self._drop(pc.match_substring_regex(self._caption, r"^[\[#]"))
        start, end = (self._seconds(of.get(role, nothing)) for role in ("start", "end"))
        self._drop(pc.less_equal(end, pc.fill_null(start, 0.0)))
        self._extra = {name: one for name, one in columns.items() if name not in binding.used}
        for name in columns.keys() - named:  # An empty cell under no heading is left out.
            self._drop(pc.equal(columns[name], ""))
        extra = [(f",{_json(name)}:", self._value(one)) for name, one in self._extra.items()]
        caption, start, end = map(self._encoded, (self._caption, start, end))
        self._splits = self._by_value(
            of.get("split", nothing),
            lambda cell: spelled(cells.text(cell, "split")) or self._manifest.split,
        )
        self._labels = self._by_value(
            of.get("label", nothing), lambda one: classes.named(self._manifest, cells.labels(one))
        )
        self._fields = {
            "caption": caption,
            "labels": self._spread(*self._labels),
            "start": start,
            "end": end,
            "split": self._spread(*self._splits),
        }
        if self._manifest.options.paired:
            self._fields["files"] = self._paired_files(nothing)
        if extra:
            pieces = [piece for pair in extra for piece in pair]
            self._fields["extra"] = _joined("{" + pieces[0][1:], *pieces[1:], "}")

    def clean(self) -> Clean | None:
        if not self.kept.any():
            return None
        manifest, source = self._manifest, self._source
        fields = [
            pc.fill_null(_joined(f',"{name}":', one), "")
            for name, one in self._fields.items()
            if one.null_count < len(one) or name == "caption"
        ]
        content = _joined("{", pc.ascii_ltrim(_joined(*fields), ","), "}")
        name = pa.repeat(manifest.name, len(source))
        rows = pa.table([source, self._path, name, self._lines, content], schema=SCHEMA)
        labels, splits = (
            [values[index] for index in np.unique(indices[self.kept])]
            for values, indices in (self._labels, self._splits)
        )
        return Clean(
            rows if self.kept.all() else rows.filter(self.kept),
            labels={label for some in labels for label in some or ()},
            splits=set(splits),
            extra_columns=set(self._extra),
            uncaptioned=int(np.count_nonzero(self.kept & mask(self._caption.is_null()))),
        )

    def _plain_paths(self, column: pa.Array) -> pa.Array:
        paths = self._text(column)
        self._keep(pc.match_substring_regex(paths, _SOURCE))
        self._keep(pc.string_is_ascii(paths))
        return paths

    def _resolved(self, paths: pa.Array, around: list[str]) -> pa.Array:
        """Puts each relative path between two pieces of text."""
        relative = pc.replace_substring_regex(paths, r"^\./", "")
        is_whole = pc.match_substring_regex(paths, "^/|:")
        return pc.if_else(is_whole, paths, _joined(around[0], relative, around[1]))

    def _paired_files(self, nothing: pa.Array) -> pa.Array:
        """Returns `Record.files` as JSON. A plain path has nothing that needs an escape."""
        around = [_json(piece)[1:-1] for piece in files.join(self._manifest.root, "\0").split("\0")]
        pieces = []
        for role, column in {
            member_stem(name): name for name in self._manifest.options.paired
        }.items():
            paths = self._resolved(self._plain_paths(self._extra.get(column, nothing)), around)
            pieces += [f',"{role}":"', paths, '"']
        return _joined("{" + pieces[0][1:], *pieces[1:], "}")

    def _located(self, source: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Returns the paths and the shortened sources. It leaves out folders with subtitles."""
        manifest = self._manifest
        path = self._resolved(source, files.join(manifest.root, "\0").split("\0"))
        parts = pc.split_pattern(pc.if_else(self.kept, path, "//"), "/", max_splits=1, reverse=True)
        coded = pc.list_element(parts, 0).dictionary_encode()
        folders = [name or "/" for name in coded.dictionary.to_pylist()]
        listed = manifest.locator.subtitles.in_folder
        self._drop(
            pa.array([f[0] == "/" and bool(listed(f)) for f in folders], "bool").take(coded.indices)
        )
        if not pc.any(is_absolute := pc.starts_with(source, "/")).as_py():
            return path, source
        public = pa.array([public_folder(f, manifest.top) for f in folders]).take(coded.indices)
        return path, pc.if_else(is_absolute, _joined(public, pc.list_element(parts, 1)), source)

    def _keep(self, flags: pa.Array) -> None:
        self.kept &= mask(flags)

    def _drop(self, flags: pa.Array) -> None:
        self.kept &= ~mask(flags)

    def _plain(self, chunks: pa.ChunkedArray) -> pa.Array:
        """Returns a column as strings, 64-bit floats, integers or booleans."""
        column, types = chunks.combine_chunks(), pa.types
        if types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if types.is_floating(column.type):
            return column.cast(pa.float64())
        if types.is_integer(column.type) or types.is_boolean(column.type):
            return column
        column = column.cast(pa.string())
        self._drop(pc.greater(pc.binary_length(column), MAX_CELL))
        return column

    def _text(self, column: pa.Array) -> pa.Array:
        """Returns a column without padding, and with null for an empty cell."""
        if column.type != pa.string():
            self._keep(column.is_null())
        column = pc.utf8_trim(column.cast(pa.string()), SPACES)
        return pc.if_else(pc.equal(column, ""), None, column)

    def _seconds(self, column: pa.Array) -> pa.Array:
        written = self._text(column.cast(pa.string()))
        is_number = pc.match_substring_regex(written, r"^[0-9]{1,9}(\.[0-9]+)?$")
        self._drop(pc.invert(is_number))
        return pc.if_else(is_number, written, None).cast(pa.float64())

    def _value(self, column: pa.Array) -> pa.Array:
        return pc.fill_null(self._encoded(column), "null")

    def _encoded(self, column: pa.Array) -> pa.Array:
        """Writes each cell as msgspec writes it in JSON."""
        written = column.cast(pa.string())
        if column.type == pa.float64():
            # The two differ on when to write an exponent.
            self._drop(pc.match_substring_regex(written, r"[a-z]|^-?0\.0000"))
            return pc.if_else(pc.match_substring(written, "."), written, _joined(written, ".0"))
        if column.type != pa.string():
            return written
        self._drop(pc.match_substring_regex(written, _CONTROL_OR_SECRET))
        data = bytes(written.buffers()[2] or b"")
        for character, escaped in _ESCAPES.items():
            if character.encode() in data:
                written = pc.replace_substring(written, character, escaped)
        return _joined('"', written, '"')

    def _by_value(self, column: pa.Array, read: Callable[[Any], Any]) -> tuple[list[Any], Any]:
        """Reads each distinct cell once. Returns the results, and each row's index into them."""
        indices = np.zeros(len(self.kept), np.int32)
        coded = column.filter(self.kept).dictionary_encode(null_encoding="encode")
        indices[self.kept] = np.asarray(coded.indices) + 1
        values: list[Any] = [None]
        bad = []
        for index, cell in enumerate(coded.dictionary.to_pylist(), 1):
            try:
                values.append(read(cells.plain(cell)))
            except BadInput:
                values.append(None)
                bad.append(index)
        self.kept &= ~np.isin(indices, bad)
        return values, indices

    def _spread(self, values: list[Any], indices: Any) -> pa.Array:
        return pa.array([_json(one) if one else None for one in values], pa.string()).take(indices)
