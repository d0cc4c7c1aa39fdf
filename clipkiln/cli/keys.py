"""Lists the config keys for help, completion and the manual's reference.

A key's description is the docstring under its field in the source.
"""

import ast
import dataclasses
import functools
import inspect
import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import msgspec
import yaml
from msgspec import inspect as types

from clipkiln.conf.groups import CLASSES, choices
from clipkiln.conf.schema import Settings
from clipkiln.filters import Range

GROUPS = {group: sorted(options) for group, options in choices().items()}


@dataclass(frozen=True)
class Key:
    name: str
    values: str
    """What it takes, in words."""
    default: str
    description: str
    choices: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    """The samplers, transforms or recipes that have this key. Empty if it always exists."""


@functools.cache
def all_keys() -> list[Key]:
    """The keys of the schema, then those of the samplers, the transforms and single recipes."""
    keys = [_as_group(key) if key.name in GROUPS else key for key in keys_of(Settings)]
    for group, classes in CLASSES.items():
        keys += _merged(
            [(name, key) for name, cls in classes.items() for key in keys_of(cls, f"{group}.")]
        )
    known = {key.name.partition(".")[0] for key in keys} | {"defaults", "when"}
    return keys + _merged(
        [
            (
                recipe,
                Key(name, "", _written(value), "The recipe's page in docs/recipes explains it."),
            )
            for recipe in GROUPS["recipe"]
            for name, value in yaml.safe_load(option_file("recipe", recipe)).items()
            if name not in known and not name.startswith("_")
        ]
    )


def keys_of(cls: type[Any], prefix: str = "") -> Iterator[Key]:
    """The keys of a dataclass. A field that is a dataclass gives a heading, then its own keys."""
    info, descriptions = types.type_info(cls), field_docstrings(cls)
    assert isinstance(info, types.DataclassType)
    for field in info.fields:
        name, kind, description = prefix + field.name, field.type, descriptions.get(field.name, "")
        default = (
            field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        )
        if isinstance(kind, types.DictType) and name not in GROUPS:
            name, kind = f"{name}.NAME", kind.value_type
        if isinstance(kind, types.DataclassType) and kind.cls is Range:
            yield Key(f"{name}.min", "number", "", f"{description} This is its lower limit.")
            yield Key(f"{name}.max", "number", "", "Its upper limit.")
        elif isinstance(kind, types.DataclassType):
            yield Key(name, "", "", description)
            yield from keys_of(kind.cls, f"{name}.")
        else:
            yield Key(name, _in_words(kind), _written(default), description, _choices(kind))


def field_docstrings(cls: type[Any]) -> dict[str, str]:
    """The docstring under each field of a class and of its bases, on one line."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("clipkiln."):
            body = _classes_in(base.__module__)[base.__name__].body
            for pair in itertools.pairwise(body):
                match pair:
                    case (
                        ast.AnnAssign(target=ast.Name(name)) | ast.Assign([ast.Name(name)]),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        found[name] = " ".join(text.split())
    return found


def option_summaries(group: str) -> dict[str, str]:
    """What each option of a group does: its class's docstring, or its file's first comment."""
    if group in CLASSES:
        return {
            name: " ".join((inspect.getdoc(cls) or "").split("\n\n")[0].split())
            for name, cls in CLASSES[group].items()
        }
    texts = {name: option_file(group, name) for name in GROUPS[group]}
    return {name: text.split("\n")[0].removeprefix("# ") for name, text in texts.items() if text}


def option_file(group: str, name: str) -> str:
    """The settings in an option's YAML file, or an empty string if it has no file."""
    file = files("clipkiln.conf") / group / f"{name}.yaml"
    text = file.read_text(encoding="utf-8") if file.is_file() else ""
    return text.removeprefix("# @package _global_\n").partition("\n_model:")[0].strip()


@functools.cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


def _as_group(key: Key) -> Key:
    root = yaml.safe_load((files("clipkiln.conf") / "config.yaml").read_text(encoding="utf-8"))
    chosen = {
        group.split("clipkiln_")[-1]: name
        for entry in root["defaults"]
        if isinstance(entry, dict)
        for group, name in entry.items()
    }
    default, options = _written(chosen.get(key.name)), tuple(GROUPS[key.name])
    return Key(key.name, "name", default, key.description, options)


def _merged(keys: list[tuple[str, Key]]) -> list[Key]:
    """Joins the keys that several options share. An undescribed key borrows a like one's words."""
    described = {
        (key.name, key.values): key.description for _, key in keys[::-1] if key.description
    }
    options: dict[Key, list[str]] = {}
    for option, key in keys:
        description = key.description or described.get((key.name, key.values), "")
        options.setdefault(dataclasses.replace(key, description=description), []).append(option)
    joined = [dataclasses.replace(key, options=tuple(names)) for key, names in options.items()]
    return sorted(joined, key=lambda key: key.name)


def _written(value: Any) -> str:
    """A default as it is typed on the command line. An unset one is empty."""
    if value in (None, (), [], {}, msgspec.NODEFAULT):
        return ""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _choices(kind: types.Type) -> tuple[str, ...]:
    if isinstance(kind, types.BoolType):
        return ("true", "false")
    inner = (choice for member in getattr(kind, "types", ()) for choice in _choices(member))
    return (*map(str, getattr(kind, "values", ())), *inner)


def _in_words(kind: types.Type) -> str:
    match kind:
        case types.UnionType():
            words = dict.fromkeys(filter(None, map(_in_words, kind.types)))
            return " or ".join(words)
        case types.Metadata():
            is_path = (kind.extra or {}).get("path") == "always"
            return "path" if is_path else _in_words(kind.type)
        case types.LiteralType() | types.BoolType():
            return ", ".join(_choices(kind))
        case types.IntType() | types.FloatType():
            lowest, highest = kind.gt if kind.ge is None else kind.ge, kind.le
            if lowest is None or highest is None or lowest < -1e15:
                return "number"
            return f"{'over ' * (kind.ge is None)}{lowest:g} to {highest:,.13g}"
        case types.CollectionType() | types.TupleType():
            return "list"
        case types.DictType():
            return "mapping"
        case types.StrType():
            return "text"
        case types.NoneType():
            return ""
    return "any value"
