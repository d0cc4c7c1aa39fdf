"""Says how a table was understood, and works out the settings that would use more of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from clipkiln import files
from clipkiln.errors import BadInput, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import TIME_ROLES, pasteable
from clipkiln.manifests.tabular import columns, lookalikes, nesting
from clipkiln.manifests.tabular.grid import Row, Table, most, names_a_file
from clipkiln.manifests.tabular.layout import Layout
from clipkiln.records import Record


@dataclass
class UnusedTimes:
    """Watches for rows that name the same video and differ in times that set no span."""

    manifest: Manifest
    getters: list[columns.Getter]
    remedy: str
    seen: dict[int, int] = field(default_factory=dict)

    def check(self, record: Record, row: Row) -> None:
        times = hash(repr([get(row) for get in self.getters]))
        if self.getters and self.seen.setdefault(hash(record.source), times) != times:
            self.getters = []
            self.manifest.questions.append(
                f"{self.manifest.name}:{record.line}: several rows name "
                f"{files.redact(record.source)} with different times, but each would get the "
                f"whole video. Set {self.remedy} to use the times. For whole videos, give "
                "columns.span an empty value."
            )


def review(manifest: Manifest, table: Table, layout: Layout) -> UnusedTimes | None:
    """Notes each role's column and what is left unused. Raises if the table cannot be read yet."""
    _check_choices(manifest, table)
    sample = table.sample
    roles = layout.roles(manifest.options.columns, table.columns)
    wanted = suggest(manifest, sample, layout, table.under)
    if table.doubt:
        raise UsageError(f"{manifest.name} {table.doubt}. Set {pasteable(table.assumed | wanted)}")
    if table.columns and not roles.get("path"):
        guess = {"columns.path": _likeliest_id(sample, table.columns)} | wanted
        raise UsageError(
            f"{manifest.name} has no column of paths among: {', '.join(table.columns):.300}. "
            f"If they are in {guess['columns.path']}, set {pasteable(guess)}"
        )
    manifest.explain({role: _described(name, table) for role, name in roles.items() if name})
    for role in columns.USUAL.keys() - manifest.options.columns.keys() - layout.columns.keys():
        found = columns.usual(role, table.columns)
        if len(found) > 1 and columns.holds_files(found[0]) == columns.holds_files(found[1]):
            manifest.note(
                f"the {role} is read from {found[0]}; columns.{role} can name {found[1]}."
            )
    if not wanted:
        return None
    timed = [wanted[key] for role in TIME_ROLES if (key := f"columns.{role}") in wanted]
    looks = [f"{name} ({key[8:]})" for key, name in wanted.items() if key.startswith("columns.")]
    unused = ", ".join([f"the rows in {wanted['rows']}"] if "rows" in wanted else looks)
    unless = " (leave the times out if the files are cut already)" if timed else ""
    manifest.note(f"not used: {unused}. To use that{unless}, set {pasteable(wanted)}")
    if "rows" in wanted or not timed or not _are_surely_times(sample, roles):
        return None
    getters = [columns.getter(name, table.columns) for name in timed]
    return UnusedTimes(manifest, getters, pasteable(wanted))


def _described(choice: str, table: Table) -> str:
    return f"column {choice}" if columns.find(choice, table.columns) == choice else choice


def suggest(manifest: Manifest, sample: list[Row], layout: Layout, under: str) -> dict[str, str]:
    """Returns the settings that would give empty or unreadable roles a likely column."""
    names = list(dict.fromkeys(name for row in sample for name in row))
    roles = layout.roles(manifest.options.columns, names)
    found = lookalikes.values(sample)
    for role in ("path", "caption", "label"):  # A usual name may hold objects, not text.
        held = found.get(roles.get(role, ""), [])
        if held and all(_is_nested(value, role) for value in held):
            del roles[role]
    used = {columns.find(n, names) or n for one in roles.values() for n in columns.named_in(one)}
    free = {name: some for name, some in found.items() if name.removesuffix("[0]") not in used}
    times: dict[str, str] = {}
    if (TIME_ROLES & roles.keys()) <= {"start"} and roles.get("start") != "":
        start = roles.get("start")
        kept = {name: some for name, some in found.items() if name in free or name == start}
        times = lookalikes.span(kept, start) or _varying_pair(sample, roles, free)
        for name in nesting.lists_of_rows(sample) if not times and not start else ():
            inner = [row for one in sample for row in nesting.unnested(one, name)][:100]
            deeper = f"{under}.{name}".lstrip(".")
            more = suggest(manifest, inner, layout, deeper)
            own = layout.roles({}, (column for row in inner for column in row))
            gains_path = "path" in own and "path" not in roles
            if (
                {"rows", "columns.span", "columns.start"} & more.keys()
                or "start" in own
                or gains_path
            ):
                return {"rows": deeper} | more
    picked = dict(times)
    if "path" not in roles or not _are_on_disk(manifest, found.get(roles["path"], [])):
        path = lookalikes.path(manifest, free)
        if path and ("path" not in roles or _are_on_disk(manifest, free[path])):
            picked = {"path": path} | picked
    for role, pick in (("caption", lookalikes.caption), ("label", lookalikes.label)):
        rest = {name: some for name, some in free.items() if name not in picked.values()}
        if role not in roles and (best := pick(rest)):
            picked[role] = best
    settings = {f"columns.{role}": name for role, name in picked.items() if roles.get(role) != name}
    if times and (unit := lookalikes.unit(next(iter(times.values())))) != "seconds":
        settings["time_unit"] = unit
    return settings


def _is_nested(value: object, role: str) -> bool:
    if isinstance(value, list):
        return role == "path" or isinstance(value[0], dict)
    return isinstance(value, dict) and not (role == "path" and "path" in value)


def _are_on_disk(manifest: Manifest, some: list[object]) -> bool:
    """Tells whether most values name files. URLs, and paths from a template, are taken on trust."""
    is_remote = files.is_url(manifest.root) or any(files.is_url(str(one)) for one in some[:5])
    return not some or is_remote or most(names_a_file(manifest, one) for one in some[:5])


def _varying_pair(
    sample: list[Row], roles: dict[str, str], free: lookalikes.Values
) -> dict[str, str]:
    """Picks two rising numbers side by side that differ between rows of the same video."""
    sources = [str(row.get(roles.get("path", ""))) for row in sample]
    for first, last in pairwise(free) if "start" not in roles else ():
        pairs = {(one, str(row.get(first))) for one, row in zip(sources, sample, strict=True)}
        is_varied = len(pairs) > len(set(sources)) and "None" not in sources
        if (is_varied or first.isdecimal()) and lookalikes.are_ordered(free[first], free[last]):
            return {"start": first, "end": last}
    return {}


def _are_surely_times(sample: list[Row], roles: dict[str, str]) -> bool:
    return bool(lookalikes.span(lookalikes.values(sample), roles.get("start")))


def _likeliest_id(sample: list[Row], names: list[str]) -> str:
    """Picks the first column whose name suggests a video, or else the first without spaces."""
    words = [n for n in names if all(" " not in str(row.get(n, "")) for row in sample)] or names
    hints = ("vid", "clip", "youtube", "file", "name", "id")
    return next((n for hint in hints for n in words if hint in columns.key(n)), words[0])


def _check_choices(manifest: Manifest, table: Table) -> None:
    for role, choice in manifest.options.columns.items():
        for name in columns.named_in(choice):
            if not columns.find(name, table.columns) and not _has_value(table, name):
                raise UsageError(
                    f"columns.{role}: {manifest.name} has no column {name!r}. "
                    f"{did_you_mean(name, table.columns)}"
                )


def _has_value(table: Table, name: str) -> bool:
    for row in (row for _, row in table.rows()) if table.ragged else table.sample:
        with suppress(BadInput):
            if isinstance(row, dict) and (
                columns.find(name, row) or columns.getter(name, row)(row) is not None
            ):
                return True
    return False
