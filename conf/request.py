"""A request is what the user asked for, as a nested dict: from arguments, YAML or Python.

Hydra's override grammar trips over commas, brackets, `=` and non-ASCII, all of which paths have.
So it reads only the values of keys that are not text.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from msgspec import inspect
from omegaconf import MISSING, DictConfig, OmegaConf

from clipkiln import files
from clipkiln.conf.merging import config_errors, merged
from clipkiln.conf.schema import Settings
from clipkiln.conf.yaml_files import read_layers
from clipkiln.errors import UsageError
from clipkiln.util.specs import types_at

Request = dict[str, Any]
ConfigSource = str | os.PathLike[str] | DictConfig
GROUPS = ("recipe", "sampling", "transform", "runner")


@config_errors()
def from_arguments(
    arguments: Iterable[str], file: str | None = None, literal: bool = True
) -> Request:
    """Reads `key=value` strings, over the YAML `file`. `input=` may be repeated."""
    layers = []
    inputs: list[str] = []
    for argument in sorted(arguments, key=lambda one: _is_parameter(one.partition("=")[0])):
        key, equals, text = argument.partition("=")
        key = key.lstrip("+")
        if not equals or not key:
            prefix = "-c " if argument.endswith((".yaml", ".yml")) else "input="
            is_file = prefix == "-c " or os.path.exists(argument)
            hint = f" Did you mean {prefix}{argument}?" if is_file else ""
            raise UsageError(f"{argument!r} is not of the form key=value.{hint}")
        value = _parse(key.split("."), text)
        if key == "input" and value is not None:
            inputs += value if isinstance(value, list) else [value]
            value = inputs[0] if len(inputs) == 1 else list(inputs)
        layers.append(from_values({key: value}, literal or os.path.exists(text)))
    return merged(from_config(file), merged(*layers))


@config_errors()
def from_values(values: Mapping[str, Any], literal: bool = True) -> Request:
    """Reads Python values under nested or dotted keys. If `literal`, `${` is only text."""
    layers = []
    for key in sorted(values, key=_is_parameter):
        value = values[key]
        for part in reversed(str(key).split(".")):
            value = {part: value}
        layers.append(_normalized(_plain(value), literal))
    return merged(*layers)


@config_errors()
def from_config(config: ConfigSource | None) -> Request:
    """Reads a YAML file or a Hydra app's config. As a whole build's settings, it names a recipe."""
    if isinstance(config, DictConfig):  # resolved here, since it may refer to the rest of the app's
        request = from_values(cast(Request, OmegaConf.to_container(config, resolve=True)))
    elif config:
        layers = read_layers(Path(config).expanduser())
        request = merged(*(from_values(layer, literal=False) for layer in layers))
    else:
        return {}
    return {"recipe": Settings.recipe} | request


def _is_parameter(key: object) -> bool:
    """Parameters are read after the choices of classes, which would otherwise discard them."""
    return "." in str(key) and not str(key).endswith("._target_")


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
    if takes_list and re.fullmatch(r"\[[^{}]*\]", text) and _path_rule(key):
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
    """Puts each group's choice under its `name`, and makes paths absolute."""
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
        if not isinstance(value, str) or value in ("", MISSING) or ("${" in value and not literal):
            return value
        rule = _path_rule(key)
        if rule == "always" or (rule and os.path.exists(os.path.expanduser(value))):
            value = files.absolute(value)
        if re.search(r"[\udc80-\udcff]", value):  # Python's stand-ins for such bytes
            raise UsageError(
                f"{'.'.join(key)}={value} is not UTF-8, so it cannot be stored with the dataset. "
                "Rename it, or make a link to it and name the link."
            )
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)  # not an interpolation

    return {key: visit((str(key),), value) for key, value in request.items()}


def _path_rule(key: Sequence[str]) -> str | None:
    kinds = types_at(Settings, key)
    kinds += [kind.item_type for kind in kinds if isinstance(kind, inspect.ListType)]
    marks = [kind.extra for kind in kinds if isinstance(kind, inspect.Metadata) and kind.extra]
    return str(marks[0]["path"]) if marks else None
