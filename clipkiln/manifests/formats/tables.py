"""Reads any table with usual column names, and the public datasets in datasets.yaml."""

import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.options import TIME_ROLES, pasteable
from clipkiln.manifests.roles import advice, lookalikes
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.roles.rows import read_rows
from clipkiln.manifests.tabular import columns, grid, jsons, nesting
from clipkiln.manifests.tabular.delimited import content_lines, open_delimited
from clipkiln.manifests.tabular.grid import Table
from clipkiln.manifests.tabular.opening import open_table


def column_keys(manifest: Manifest) -> set[str]:
    table = manifest.once(open_table)
    return set(map(columns.key, table.columns)) if table else set()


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
        return read_rows(manifest, *self.open(manifest))

    def open(self, manifest: Manifest) -> tuple[Table, Layout]:
        options = manifest.options
        if options.format == "jsonl" and manifest.is_file:
            table = nesting.open_json(manifest, jsons.Outline("lines", {}), options.rows)
        elif options.format in ("csv", "tsv") and manifest.is_file and not options.line:
            table = _required(
                manifest, open_delimited(manifest, "\t" if self.kind == "tsv" else None)
            )
            table = nesting.unnest(manifest, table, options.rows)
        else:
            table = _required(manifest, manifest.once(open_table))
        if options.line:  # The template names each role, also those that have no usual column.
            return table, Layout({name: name for name in table.columns if name in TIME_ROLES})
        return table, _headerless(manifest, table) if table.columns[:1] == ["1"] else Layout()


class ById(AnyTable):
    """Reads a JSON object that maps videos to captions, class ids or objects of columns."""

    def detect(self, manifest: Manifest) -> bool:
        shape = manifest.once(jsons.outline)
        return shape is not None and nesting.is_by_id(manifest, shape.members)

    def open(self, manifest: Manifest) -> tuple[Table, Layout]:
        return _required(manifest, open_table(manifest, rows="*")), Layout()


def _headerless(manifest: Manifest, table: Table) -> Layout:
    """Finds the paths in a table with numbered columns, and asks what any text in it is."""
    sample = table.sample
    found = lookalikes.values(sample)
    named = (name for name in found if grid.most(map(grid.is_source, found[name])))
    likely = next(named, None) or lookalikes.path(manifest, found)
    path = likely or "1"
    layout = Layout({"path": path})
    is_unsplit = table.kind == "csv" and not (likely or manifest.options.columns)
    if is_unsplit and grid.most(" " in str(cell) for cell in found.get("1", ())):
        remedy = pasteable({"line": lookalikes.line(manifest)})
        raise UsageError(f"{manifest.name} has no header to say what its lines hold. Set {remedy}")
    others = [name for name in table.columns if name != path]
    if not others or manifest.options.columns:
        return layout
    if others[0].endswith(":") or (
        len(others) == 1 and all(str(row.get(others[0]) or 0).isdigit() for row in sample)
    ):
        return Layout({"path": path, "label": others[0]})
    wanted = advice.suggest(manifest, sample, layout, "")
    choices = [pasteable(wanted)] if wanted else []
    if all(str(row.get(name) or 0).isdigit() for row in sample for name in others):
        choices.append(f"columns.label={others[0]}:")
    elif "columns.caption" not in wanted:
        words = [name for name in others if re.search(r"[^\W\d_]", str(found.get(name, "")))]
        for role in ("caption", "label") if words else ():
            choices.append(pasteable(wanted | {f"columns.{role}": words[0]}))
    remedy = " or ".join(choices[-2:]) or f"columns.path={path}"
    raise UsageError(f"{manifest.name} has no header to say what its columns are. Set {remedy}")


@dataclass(frozen=True)
class PublicDataset(Layout):
    """A dataset's layout, with the signs that it is recognised by. All that are given must hold."""

    has: list[str] = field(default_factory=list)
    """The names of columns."""
    or_only: list[str] = field(default_factory=list)
    """A JSON table with these columns and no others, as a test set may be, needs no other sign."""
    when: str = ""
    """A JMESPath condition that most of the first rows meet."""
    file: str = ""
    """A regular expression for the file's name. Its named groups become columns."""
    lines: str = ""
    """A regular expression that most of the first lines match."""
    header: list[str] = field(default_factory=list)
    """Names for the columns of a table that has no header, and just this many columns."""
    note: str = ""

    def detect(self, manifest: Manifest) -> bool:
        if self.file and not self._in_name(manifest):
            return False
        if self.line:
            lines = islice(content_lines(manifest), 20) if manifest.is_text else ()
            return not _has_numbered_choices(manifest) and grid.most(
                re.fullmatch(self.lines, line) for _, line in lines
            )
        if self.rows and not (manifest.once(jsons.outline) and manifest.options.rows is None):
            return False
        try:
            table = open_table(manifest, self.rows) if self.rows else manifest.once(open_table)
            if table and not _has_numbered_choices(manifest):
                table = _named(table, self.header)
            if table and self.or_only and (table.kind, table.columns) == ("json", self.or_only):
                return True
            if table is None or not all(columns.find(name, table.columns) for name in self.has):
                return False
            return not self.when or grid.most(map(columns.getter(self.when, ()), table.sample))
        except (UsageError, BadInput):
            return False

    def read(self, manifest: Manifest) -> Entries:
        return read_rows(manifest, *self.open(manifest))

    def open(self, manifest: Manifest) -> tuple[Table, Layout]:
        table = _required(manifest, open_table(manifest, self.rows, self.line))
        if match := self._in_name(manifest):
            table = table.mapped(lambda row: row | match.groupdict())
        table = _named(table, self.header)
        if self.note:
            manifest.note(self.note)
        return table, self

    def _in_name(self, manifest: Manifest) -> re.Match[str] | None:
        return re.fullmatch(self.file, files.name(manifest.path), re.IGNORECASE)


def _has_numbered_choices(manifest: Manifest) -> bool:
    """Tells whether the user describes the table by column numbers, and so not as a dataset."""
    return any(choice.isdecimal() for choice in manifest.options.columns.values())


def _named(table: Table, header: list[str]) -> Table:
    """Renames the columns 1, 2, ... if `header` has a name for each."""
    numbers = [str(number) for number in range(1, len(header) + 1)]
    if not header or table.columns[: len(header)] != numbers:
        return table
    if any(row.get(name) for row in table.sample for name in table.columns[len(header) :]):
        return table
    return table.mapped(lambda row: dict(zip(header, row.values(), strict=False)))


DATASETS = msgspec.yaml.decode(
    Path(__file__).with_name("datasets.yaml").read_bytes(), type=dict[str, PublicDataset]
)
