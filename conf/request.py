"""A request is what the user asked for, as a nested dict: from arguments, YAML or Python.

Hydra's override grammar trips over commas, brackets, `=` and non-ASCII, all of which paths have.
So it reads only the values of keys that are not text.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from msgspec import inspect
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln import files
from clipkiln.conf.schema import Settings
from clipkiln.errors import UsageError
from clipkiln.util.specs import types_at

Request = dict[str, Any]
GROUPS = ("recipe", "sampling", "transform", "runner")


def merged(*layers: Mapping[str, Any]) -> Request:
    result: Request = {}
    for layer in layers:
        for key, value in layer.items():
            below = result.get(key)
            if isinstance(value, Mapping):
                # A user's class and a built-in one share no parameters.
                swaps = isinstance(below, dict) and (
                    "_target_" in value or ("_target_" in below and "name" in value)
                )
                value = merged(below if isinstance(below, dict) and not swaps else {}, value)
            result[key] = value
    return result


def from_arguments(arguments: Iterable[str]) -> Request:
    """From `key=value` strings. `input=` may be repeated."""
    request: Request = {}
    inputs: list[str] = []
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = key.lstrip("+")
        if not equals or not key:
            hint = f" Did you mean input={argument}?" if os.path.exists(argument) else ""
            raise UsageError(f"{argument!r} is not of the form key=value.{hint}")
        value = _parse(key.split("."), text)
        if key == "input" and value is not None:
            inputs += value if isinstance(value, list) else [value]
            value = inputs[0] if len(inputs) == 1 else list(inputs)
        request = merged(request, from_values({key: value}))
    return request


def from_values(values: Mapping[str, Any], literal: bool = True) -> Request:
    """From Python values under nested or dotted keys. If `literal`, `${` is only text."""
    request: Request = {}
    for key, value in values.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        request = merged(request, _normalized(_plain(value), literal))
    return request


def from_file(path: str | os.PathLike[str]) -> Request:
    """A file describes a whole build, so it always names a recipe."""
    return {"recipe": Settings.recipe} | _read_yaml(Path(path).expanduser())


def _read_yaml(path: Path) -> Request:
    """The file, over the files and group members that its `defaults` list names."""
    try:
        loaded: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, UnicodeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UsageError(f"The config file {path} cannot be read: {error}") from None
    if not isinstance(loaded, dict):
        raise UsageError(f"{path} must hold `key: value` lines.")
    layers = []
    for entry in loaded.pop("defaults", None) or []:
        if isinstance(entry, dict):
            ((group, name),) = entry.items()
            group = group.removeprefix("override ").strip("/ ")
            own = path.parent / group / f"{name}.yaml"
            member = OmegaConf.to_container(OmegaConf.load(own)) if own.is_file() else name
            whole = group == "recipe" and own.is_file()
            layers.append(_read_yaml(own) if whole else _normalized({group: member}, literal=False))
        elif entry.strip("/") not in ("_self_", "config"):  # Hydra's names for this file and ours
            layers.append(_read_yaml(path.parent / f"{entry.removesuffix('.yaml')}.yaml"))
    loaded.pop("hydra", None)
    return merged(*layers, from_values(loaded, literal=False))


def _parse(key: Sequence[str], text: str) -> Any:
    kinds = [
        kind.type if isinstance(kind, inspect.Metadata) else kind
        for kind in types_at(Settings, key)
    ]
    takes_text = any(isinstance(kind, inspect.StrType | inspect.LiteralType) for kind in kinds)
    takes_list = any(isinstance(kind, inspect.ListType) for kind in kinds)
    if text == "null" or (text in ("none", "None") and inspect.NoneType() in kinds):
        return None
    if os.path.exists(text) and takes_text:
        return text
    if takes_list and re.fullmatch(r"\[[^{}]*\]", text) and _holds_paths(key):
        return [item.strip().strip("'\"") for item in text[1:-1].split(",") if item.strip()]
    if takes_text:
        quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
        return text[1:-1] if quoted else text
    try:
        override = OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except HydraException:
        return text
    return text if override.is_sweep_override() else override.value()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(inner) for inner in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _normalized(request: Request, literal: bool) -> Request:
    """With each group's choice under its `name`, and paths made absolute."""
    for group in GROUPS[1:]:
        if isinstance(request.get(group), list):
            request[group] = {"name": "compose", "steps": request[group]}
        elif group in request and not isinstance(request[group], dict):
            request[group] = {"name": "none" if request[group] is None else str(request[group])}

    def visit(key: tuple[str, ...], value: Any) -> Any:
        if isinstance(value, dict):
            return {name: visit((*key, str(name)), inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [visit(key, inner) for inner in value]
        if not isinstance(value, str) or not value or ("${" in value and not literal):
            return value
        rule = _holds_paths(key)
        if rule == "always" or (rule and os.path.exists(os.path.expanduser(value))):
            value = files.absolute(value)
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # not an interpolation

    return {key: visit((str(key),), value) for key, value in request.items()}


def _holds_paths(key: Sequence[str]) -> str | None:
    kinds = types_at(Settings, key)
    kinds += [kind.item_type for kind in kinds if isinstance(kind, inspect.ListType)]
    marks = [kind.extra for kind in kinds if isinstance(kind, inspect.Metadata) and kind.extra]
    return str(marks[0]["path"]) if marks else None
