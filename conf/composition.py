"""Lays a request over the packaged config, checks it, and gives typed Settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import msgspec
from omegaconf import OmegaConf

from clipkiln import files
from clipkiln.conf import groups
from clipkiln.conf.request import GROUPS, Request, config_errors, from_values, merged
from clipkiln.conf.schema import Settings
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.util.specs import convert, flattened, parameters


@dataclass(frozen=True)
class Config:
    settings: Settings
    request: Request
    resolved: dict[str, Any]
    """The settings as JSON values, with the recipe's own keys (such as `mode`)."""
    notes: list[str]

    def as_yaml(self) -> str:
        """The resolved settings as a config file, without the credentials in URLs."""
        return files.redact(OmegaConf.to_yaml(from_values(self.resolved)))


def compose(request: Request) -> Config:
    chosen = {"recipe": str(request.get("recipe", Settings.recipe))}
    for group in GROUPS[1:]:
        if "name" in request.get(group, {}):
            chosen[group] = request[group]["name"]
    packaged = groups.packaged(chosen)
    conditions = packaged.pop("when", {})
    base = merged(msgspec.to_builtins(Settings()), packaged)
    _check_keys(request, base)
    for key, branches in conditions.items():
        base = merged(base, _branch(key, merged(base, request)[key], branches))
    with config_errors():
        container = OmegaConf.to_container(OmegaConf.create(merged(base, request)), resolve=True)
    resolved = cast(dict[str, Any], container)
    notes = [note for one in groups.CLASSES for note in _drop_unused(one, resolved, request, base)]
    return Config(convert(resolved, Settings), request, resolved, notes)


def _branch(key: str, value: Any, branches: Mapping[Any, Any]) -> Mapping[str, Any]:
    """What a recipe's `when:` section adds for this value of `key`."""
    options = {n: body for names, body in branches.items() for n in str(names).lower().split("|")}
    for name in (str(value).lower(), "else"):
        if name in options:
            return options[name] or {}
    raise UsageError(f"Unknown {key} {value!r}. {did_you_mean(str(value), options)}")


def _check_keys(request: Mapping[str, Any], base: Mapping[str, Any]) -> None:
    known = flattened(base)
    for group, classes in groups.CLASSES.items():
        known |= {f"{group}.{name}": None for cls in classes.values() for name in parameters(cls)}
    known |= {"transform.steps": None}
    # Below these, the keys are the user's: column names, or their own class's parameters.
    free = [
        f"{key}." for key, value in known.items() if value in ({}, "${sampling}") or key == "format"
    ]
    free += [key[: -len("_target_")] for key in flattened(request) if key.endswith("._target_")]
    for key, value in flattened(request).items():
        if known.get(key) == {} and isinstance(value, list):
            raise UsageError(f"{key} is a section, not a list. Set {key}.NAME=VALUE.")
        if key in known or key.startswith(tuple(free)):
            continue
        inside = [name for name in known if name.startswith(f"{key}.")]
        if inside and value == {}:
            continue
        if inside:
            raise UsageError(f"{key} is a section, not a value. Set one of: {', '.join(inside)}.")
        tails = [name for name in known if name.endswith(f".{key}")]
        hint = f"Did you mean {tails[0]}?" if tails else did_you_mean(key, [*known, *base])
        if not hint.startswith("Did"):
            hint = "See docs/configuration.md for the keys."
        raise UsageError(f"Unknown config key {key!r}. {hint}")


def _drop_unused(group: str, resolved: Request, request: Request, base: Request) -> Iterator[str]:
    """Drops the parameters of other members of the group, and says so if the user gave them."""
    spec = resolved[group]
    if "_target_" in spec:
        return
    name = spec["name"]
    taken = ["steps"] if name == "compose" else parameters(groups.CLASSES[group][name])
    for key in sorted(spec.keys() - {"name", *taken}):
        if name == "compose" and key in base[group]:
            continue  # a recipe's steps refer to it
        del spec[key]
        if key in request.get(group, {}):
            yield f"{group}.{key} has no effect with {group}={name}."
