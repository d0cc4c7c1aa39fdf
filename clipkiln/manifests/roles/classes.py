"""Class lists: classInd.txt, label maps and their like."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError, did_you_mean
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.tabular import cells, columns, grid, jsons

if TYPE_CHECKING:
    from clipkiln.store.index import Version

_USUAL = re.compile(
    r"classind\.txt|(label_?map.*|classes|class_?names)\.(txt|json)|(.*something.*)labels\.json",
    re.IGNORECASE,
)
_NUMBER_FIRST = re.compile(r'(?P<id>[0-9]{1,9})[\s,;:]+"?(?P<name>.+?)"?')
_NUMBER_LAST = re.compile(r'"?(?P<name>.+?)"?\s*[\t,;:]\s*(?P<id>[0-9]{1,9})')
_HEADINGS = {"id", "index", "name", *columns.USUAL["label"]}


@dataclass(frozen=True)
class ClassList:
    file: str
    names: dict[int, str]
    """The name of each class id, counted from 0."""
    ids: dict[str, int]
    first: int
    """The number that the file counts from."""
    closed: bool
    """Whether the user named this list, so that any other name is a mistake."""

    def name(self, label: str | int, first: int | None = None) -> str:
        first = self.first if first is None else first
        if isinstance(label, int):
            if label - first not in self.names:
                raise BadInput(
                    "unknown_label",
                    f"The label {label} is not in {self.file}, which runs from {first} to "
                    f"{max(self.names) + first}. Correct it, or name another list with classes=.",
                )
            return self.names[label - first]
        if self.closed and label not in self.ids:
            hint = did_you_mean(label, self.ids)
            hint = hint if len(hint) < 200 else "Add it there."
            raise BadInput("unknown_label", f"The label {label!r} is not in {self.file}. {hint}")
        return label


def named(manifest: Manifest, labels: tuple[str | int, ...]) -> tuple[str | int, ...]:
    """Replaces class ids with their names, if the manifest has a class list."""
    known = manifest.once(class_list) if labels else None
    if known and known.first and isinstance(labels[0], int):
        manifest.note(f"labels count from 1, as {known.file} does.")
    return tuple(map(known.name, labels)) if known else labels


def id_column(label: str | None, names: Iterable[str]) -> str | None:
    """Finds the column that holds the ids of the class names in the column `label`."""
    wanted = (f"{label}_id", "label_id", "class_id") if label else ()
    found = (columns.find(one, names) for one in wanted)
    return next((name for name in found if name and name != label), None)


def keep_id(manifest: Manifest, label: str | int | None, cell: Any) -> None:
    """Gives the class `label` the id in `cell`, unless a class list gives the ids."""
    if not isinstance(label, str) or not str(cell).isdecimal() or manifest.once(class_list):
        return
    try:
        manifest.declare(label, int(str(cell)[:18]))
    except ClipkilnError:
        manifest.note("some of its class ids clash with others, and are not kept.")


def is_dataset(path: str | None) -> bool:
    return bool(path) and files.exists(files.join(files.absolute(path or ""), "index.json"))


def dataset_shards(manifest: Manifest) -> list[str]:
    """Lists the current shards of the dataset that is the input, and takes over its class ids."""
    version = _version(manifest.path)
    for name, class_id in version.classes.items():
        keep_id(manifest, name, class_id)
    return [shard.url for shard in version.shardlist]


def _version(path: str) -> "Version":
    from clipkiln.store.index import open_version
    from clipkiln.store.opening import open_storage

    return open_version(open_storage(path))


def _of_dataset(manifest: Manifest, path: str) -> ClassList:
    ids = _version(path).classes
    if not ids:
        raise UsageError(f"The dataset {files.redact(path)} names no classes. Leave classes= out.")
    for name, class_id in ids.items():
        manifest.declare(name, class_id)
    names = {class_id: name for name, class_id in ids.items()}
    return ClassList(files.name(path), names, ids, first=0, closed=True)


def class_list(manifest: Manifest) -> ClassList | None:
    """Reads the class list that `classes=` names, or else the only usual one by the manifest."""
    if manifest.options.classes:
        path = files.absolute(manifest.options.classes)
        if is_dataset(path):
            return _of_dataset(manifest, path)
        if not files.exists(path) or files.is_dir(path):
            raise UsageError(f"classes={files.redact(path)} is no file or dataset. Check the path.")
    else:
        found = list(filter(_USUAL.fullmatch, manifest.siblings if manifest.is_file else ()))
        if len(found) > 1:
            paths = (files.redact(files.join(files.parent(manifest.path), one)) for one in found)
            choices = " or ".join(pasteable({"classes": path}) for path in paths)
            manifest.note(f"several class lists lie beside it, so none is used. Set {choices}")
        if len(found) != 1 or manifest.options.classes == "":
            return None
        path = files.join(files.parent(manifest.path), found[0])
        manifest.note(f"class names and ids come from {found[0]}.")
    file = manifest.other(path)
    numbered = _from_json(file) if file.suffix == ".json" else _from_lines(file)
    if not numbered:
        raise ClipkilnError(f"{file.name} lists no classes. Write one name a line.")
    numbered = [(cells.class_name(name), number) for name, number in numbered]
    first = 1 if min(number for _, number in numbered) == 1 else 0
    for name, number in numbered:
        file.declare(name, number - first)
    ids = {name: number - first for name, number in numbered}
    names = {class_id: name for name, class_id in ids.items()}
    return ClassList(files.name(path), names, ids, first, closed=bool(manifest.options.classes))


def _from_lines(file: Manifest) -> list[tuple[str, int]]:
    lines = [line.strip() for _, line in file.lines() if line.strip()]
    if lines and len(head := re.split(r"[,;\t]", lines[0])) == 2 and _are_headings(head):
        del lines[0]
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = [pattern.fullmatch(line) for line in lines]
        if all(matches):
            return [(match["name"], int(match["id"])) for match in matches if match]
        if grid.most(matches):
            raise ClipkilnError(
                f"{file.name}: {lines[matches.index(None)]!r:.60} has no number, unlike the other "
                "classes. Number it, or remove it."
            )
    return [(name, number) for number, name in enumerate(lines)]


def _are_headings(names: Iterable[str]) -> bool:
    return all(columns.key(name) in _HEADINGS for name in names)


def _from_json(file: Manifest) -> list[tuple[str, int]]:
    pairs: list[tuple[Any, Any]] = [
        (value, position) if key is None else (key, value)
        for position, (_, key, value) in enumerate(jsons.entries(file))
    ]
    for ordered in (pairs, [(value, key) for key, value in pairs]):
        try:
            read = [(cells.text(name, "label"), cells.count(n, "id")) for name, n in ordered]
        except BadInput:
            continue
        return [(name, number) for name, number in read if name and number is not None]
    raise ClipkilnError(f'{file.name} is no class list. Write ["name", ...] or {{"name": 0, ...}}.')
