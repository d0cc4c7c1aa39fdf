"""Says how a table was understood, and works out the settings that would use more of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from clipkiln import files
from clipkiln.errors import BadInput, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import TIME_ROLES, pasteable
from clipkiln.manifests.roles import lookalikes
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.tabular import columns, nesting
from clipkiln.manifests.tabular.grid import Row, Table, most, names_a_file
from clipkiln.records import Record

_TIME_KEYS = {"time_unit", *(f"columns.{role}" for role in TIME_ROLES)}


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
    if table.columns and (table.other_lists or not roles.get("path")):
        cause = f"has no column of paths among: {', '.join(table.columns):.300}"
        if table.other_lists:
            cause = f"holds several lists ({', '.join([table.under, *table.other_lists]):.300})"
            wanted = {"rows": table.under} | wanted
        elif "rows" not in wanted:
            wanted = {"columns.path": _likeliest_id(table)} | wanted
        raise UsageError(f"{manifest.name} {cause}. By the look of it, set {pasteable(wanted)}")
    manifest.explain({role: _described(name, table) for role, name in roles.items() if name})
    for role in columns.USUAL.keys() - manifest.options.columns.keys() - layout.columns.keys():
        found = columns.usual(role, table.columns)
        if len(found) > 1 and columns.holds_files(found[0]) == columns.holds_files(found[1]):
            manifest.note(
                f"the {role} is read from {found[0]}; columns.{role} can name {found[1]}."
            )
    timed = {key: name for key, name in wanted.items() if key in _TIME_KEYS}
    # Rows that lie deeper have their own columns, so those settings only work together.
    parts = [wanted] if "rows" in wanted else [dict(wanted.items() - timed.items()), timed]
    for part in filter(None, parts):
        names = ", ".join(sorted(name for key, name in part.items() if key != "time_unit"))
        when = "If the files are not cut already" if part is timed else "To use that"
        manifest.note(f"not used: {names}. {when}, set {pasteable(dict(sorted(part.items())))}")
    if "rows" in wanted or not timed:
        return None
    if not lookalikes.span(lookalikes.values(sample), roles.get("start")):
        return None  # Numbers that merely rise are too weak a sign to stop a build.
    getters = [columns.getter(name, table.columns) for name in timed.values()]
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
        times = lookalikes.span(kept, start) or _varying_times(sample, roles, free)
    is_in_list = any("[]" in name for name in times.values())
    for name in nesting.lists_of_rows(sample) if is_in_list or "path" not in roles else ():
        inner = [row for one in sample for row in nesting.unnested(one, name)][:100]
        has_times = any(one.startswith((f"{name}[", f"{name}.")) for one in times.values())
        if has_times or ("path" not in roles and columns.usual("path", inner[0].keys() - names)):
            deeper = f"{under}.{name}".lstrip(".")
            return {"rows": deeper} | suggest(manifest, inner, layout, deeper)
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
    """Tells whether most values name files. Paths from a template are taken on trust."""
    return not some or most(names_a_file(manifest, one) for one in some[:5])


def _varying_times(
    sample: list[Row], roles: dict[str, str], free: lookalikes.Values
) -> dict[str, str]:
    """Picks two rising numbers side by side, or one time, that differ between a video's rows."""
    sources = [str(row.get(roles.get("path", ""))) for row in sample]
    names = [
        name
        for name in free
        if "start" not in roles and not lookalikes.NOT_TIMES.search(name)
        if name.isdecimal()
        or len({*zip(sources, map(str, free[name]), strict=False)}) > len({*sources})
    ]
    for first, last in pairwise(names):
        if lookalikes.are_ordered(free[first], free[last]):
            return {"start": first, "end": last}
    return next(({"start": n} for n in names if columns.key(n) in ("time", "timestamp")), {})


def _likeliest_id(table: Table) -> str:
    hints = ("vid", "clip", "youtube", "file", "name", "id", "")
    return next(name for hint in hints for name in table.columns if hint in columns.key(name))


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
