"""Says how a table was understood, and works out the settings that would use more of it."""

import re
from contextlib import suppress
from itertools import chain, pairwise

from clipkiln.errors import BadInput, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import TIME_ROLES, pasteable
from clipkiln.manifests.roles import lookalikes, naming
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.tabular import columns, nesting
from clipkiln.manifests.tabular.grid import Row, Table, most, names_a_file

_TIME_KEYS = {"time_unit", *(f"columns.{role}" for role in TIME_ROLES)}


def ask(
    manifest: Manifest, wanted: dict[str, str], where: str = "", captioned: bool = False
) -> None:
    """Asks about the unused values that samples would be wrong without, and notes the others."""
    takes_captions = manifest.purpose.captions
    matters = {
        "span": not _TIME_KEYS.isdisjoint(key for key in wanted if wanted[key]),
        "caption": "columns.caption" in wanted and takes_captions,
        "label": "columns.label" in wanted
        and not (takes_captions and (captioned or "columns.caption" in wanted)),
    }
    names = ", ".join(sorted(name for key, name in wanted.items() if name and key != "time_unit"))
    remedy = f"To use that, set {pasteable(dict(sorted(wanted.items())))}"
    if without := " ".join(f"columns.{role}=" for role in matters if matters[role]):
        reason = "the files are cut already" if matters["span"] else "that is right"
        manifest.ask(f"not used{where}: {names}. If {reason}, add {without} to say so. {remedy}")
    elif wanted:
        manifest.note(f"not used{where}: {names}. {remedy}")


def review(manifest: Manifest, table: Table, layout: Layout, are_found: bool) -> None:
    """Notes each role's column, and asks about what is unused. Raises if no path can be read.

    `are_found` is whether the first rows' files exist, so that no other column need name them.
    """
    _check_choices(manifest, table, layout)
    sample = table.sample
    roles = layout.roles(manifest.options.columns, table.columns)
    wanted = suggest(manifest, sample, layout, table.under, are_found)
    if table.columns and (table.other_lists or not roles.get("path")):
        cause = f"has no column of paths among: {', '.join(table.columns):.300}"
        if table.other_lists:
            cause = f"holds several lists ({', '.join([table.under, *table.other_lists]):.300})"
            wanted = {"rows": table.under} | wanted
        elif "rows" not in wanted:
            wanted = {"columns.path": _likeliest_id(table.columns)} | wanted
        raise UsageError(f"{manifest.name} {cause}. By the look of it, set {pasteable(wanted)}")
    manifest.explain({role: _described(name, table) for role, name in roles.items() if name})
    for role in columns.USUAL.keys() - manifest.options.columns.keys() - layout.columns.keys():
        found = columns.usual(role, table.columns)
        if len(found) > 1 and columns.holds_files(found[0]) == columns.holds_files(found[1]):
            manifest.note(
                f"the {role} is read from {found[0]}; columns.{role} can name {found[1]}."
            )
    ask(manifest, wanted, captioned=bool(roles.get("caption")))


def _described(choice: str, table: Table) -> str:
    return f"column {choice}" if columns.find(choice, table.columns) == choice else choice


def suggest(
    manifest: Manifest, sample: list[Row], layout: Layout, under: str, are_found: bool = False
) -> dict[str, str]:
    """Returns the settings that would give empty or unreadable roles a likely column."""
    names = list(dict.fromkeys(name for row in sample for name in row))
    chosen, found = manifest.options.columns, lookalikes.values(sample)
    roles = layout.roles(chosen, names)
    for role in ("path", "caption", "label"):  # A column may be empty, or hold objects.
        if roles.get(role) in names and all(
            _is_nested(v, role) for v in found.get(roles[role], ())
        ):
            del roles[role]
    picked = {}
    if path := not are_found and _better_path(manifest, sample, found, roles.get("path", "")):
        picked["path"] = path
        # A file that is named after its times is cut already.
        named = set(columns.named_in(path))
        picked |= {role: "" for role in ("start", "end") if roles.get(role) in named}
    sources = _cells(sample, path or roles.get("path", ""))
    if "path" in picked or (
        "path" in chosen and not layout.fixed
    ):  # Only a dataset's own files are known to be cut.
        unsure = {"start", "end"} - chosen.keys()
        roles = {role: name for role, name in roles.items() if name or role not in unsure}
    taken = (roles | picked).values()
    used = {columns.find(n, names) or n for one in taken for n in columns.named_in(one)}
    free = {name: some for name, some in found.items() if name.removesuffix("[0]") not in used}
    times: dict[str, str] = {}
    if (TIME_ROLES & roles.keys()) <= {"start"} and (start := roles.get("start")) != "":
        kept = {name: some for name, some in found.items() if name in free or name == start}
        times = lookalikes.span(kept, start) or ({} if start else _varying_times(sources, free))
    if step := _list_of_rows(sample, times, has_path="path" in roles):
        inner = sample
        for name in step.split("."):
            inner = [row for one in inner for row in nesting.unnested(one, name)][:100]
        if inner:
            deeper = f"{under}.{step}".lstrip(".")
            return {"rows": deeper} | suggest(manifest, inner, layout, deeper, are_found)
    picked |= times
    for role, pick in (("caption", lookalikes.caption), ("label", lookalikes.label)):
        rest = {name: some for name, some in free.items() if name not in picked.values()}
        if role not in roles and (best := pick(rest)):
            picked[role] = best
    if not layout.one_hot and (label := picked.get("label") or roles.get("label")):
        picked["label"] = lookalikes.split_labels(label, found.get(label, []), label in names)
    settings = {f"columns.{role}": name for role, name in picked.items() if roles.get(role) != name}
    if times and (unit := lookalikes.unit(next(iter(times.values())))) != "seconds":
        settings["time_unit"] = unit
    return settings


def _better_path(
    manifest: Manifest, sample: list[Row], found: lookalikes.Values, path: str
) -> str | None:
    """Finds a column or a template that names the files, where `path` is empty or names none."""
    if not found or _are_on_disk(manifest, _cells(sample, path)):
        return None
    other = lookalikes.path(manifest, {name: found[name] for name in found if name != path})
    row = max(sample, key=lambda row: len({*map(str, row.values())}))  # Its cells differ most.
    (video_id,) = _cells([row], path if path in found else _likeliest_id(list(found)))
    choices = [other] if other else []
    for choice in chain(choices, naming.templates(manifest, row, str(video_id))):
        if (choice == other or "{" in choice) and _are_on_disk(manifest, _cells(sample, choice)):
            return choice
    return None if path else other


def _list_of_rows(sample: list[Row], times: dict[str, str], has_path: bool) -> str | None:
    """Finds the keys that lead to a list in each row whose items have the times or the paths."""
    for query in times.values():
        if step := re.match(r"[\w.]+(?=\[\])", query):
            return step[0]
    for name in () if has_path else nesting.lists_of_rows(sample):
        row = next(one for one in sample if nesting.unnested(one, name))
        if columns.usual("path", nesting.unnested(row, name)[0].keys() - row.keys()):
            return name
    return None


def _is_nested(value: object, role: str) -> bool:
    if isinstance(value, list):
        return role == "path" or isinstance(value[0], dict | list)
    return isinstance(value, dict) and not (role == "path" and "path" in value)


def _cells(sample: list[Row], choice: str) -> list[object]:
    """Reads a column, template or query in each row, with None where that fails."""
    found: list[object] = []
    for row in sample:
        try:
            value = columns.getter(choice, row)(row) if choice else None
        except BadInput:
            value = None
        found.append(value.get("path") if isinstance(value, dict) else value)
    return found


def _are_on_disk(manifest: Manifest, some: list[object]) -> bool:
    return most(names_a_file(manifest, one) for one in some[:5])


def _varying_times(sources: list[object], free: lookalikes.Values) -> dict[str, str]:
    """Picks two rising numbers side by side, or one time, that differ between a video's rows."""
    videos = list(map(str, sources))
    names = [
        name
        for name in free
        if not lookalikes.NOT_TIMES.search(name)
        if len({*zip(videos, map(str, free[name]), strict=False)}) > len({*videos})
        or (name.isdecimal() and len({*videos}) == len(videos))
        or re.search(r"\[\]\.\w*(time|start)|\[\*\]", name)
    ]
    for first, last in pairwise(names):
        are_alike = lookalikes.unit(first) == lookalikes.unit(last)
        if are_alike and lookalikes.are_ordered(free[first], free[last]):
            return {"start": first, "end": last}
    return next(({"start": name} for name in names if lookalikes.is_moment(name, free[name])), {})


def _likeliest_id(names: list[str]) -> str:
    hints = ("vid", "clip", "youtube", "file", "name", "id", "")
    return next(name for hint in hints for name in names if hint in columns.key(name))


def _check_choices(manifest: Manifest, table: Table, layout: Layout) -> None:
    for role, choice in manifest.options.columns.items():
        for name in () if role in layout.fixed else columns.named_in(choice):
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
