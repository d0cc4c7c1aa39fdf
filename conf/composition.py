"""Lays a request over the packaged config, checks it, and gives typed Settings."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from omegaconf import OmegaConf

from clipkiln import files
from clipkiln.conf import groups, steps
from clipkiln.conf.merging import interpolated, merged
from clipkiln.conf.request import GROUPS, Request, from_values
from clipkiln.conf.schema import Settings
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.util.specs import Count, Offset, convert, flattened, parameters

_TEMPLATES = ("columns.", "text.template")
_WIDE_FORMAT = re.compile(r"\{[^{}]*:[^{}]*\d{4}")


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
    recipe = {"recipe": str(request.get("recipe", Settings.recipe))}
    if request.get("curate") is not None:
        recipe["curate"] = str(request["curate"])
    named = [group for group in GROUPS[1:] if "name" in request.get(group, {})]
    chosen = {group: request[group]["name"] for group in named}
    base = _defaults(recipe | chosen, request)
    own = (_defaults(recipe, request) if "transform" in chosen else base)["transform"]
    settings = merged(base, request) | {
        "_own_transform": own,
        "_own_read": base["read"]["transform"],
    }
    for group in groups.CLASSES:  # the recipe may refer to parameters that a user's class lacks
        text = str(settings)
        wanted = {k: v for k, v in base[group].items() if f"${{{group}.{k}}}" in text}
        settings[group] |= wanted | settings[group]
    filled = interpolated(settings)
    own = filled["_own_transform"]
    # A key that starts with an underscore is only there for others to refer to.
    resolved = {key: value for key, value in filled.items() if not key.startswith("_")}
    _check_ranges(resolved, base)
    resolved["read"]["transform"] = _added_to(filled["_own_read"], resolved["read"]["transform"])

    inherited = steps.inherit(resolved["transform"], own)
    steps.hand_down(resolved["transform"], resolved["before_transform"])
    notes = [
        *_drop_unused("sampling", resolved, request, []),
        *_drop_unused("transform", resolved, request, ["steps", *base["transform"], *inherited]),
    ]
    resolved["transform"], more = steps.keep_shapes(resolved["transform"], own)
    return Config(convert(resolved, Settings), request, resolved, notes + more)


def _added_to(own: list[Any], given: Any) -> Any:
    """Puts the user's steps after the recipe's, of which they replace those of the same name."""
    if not given or not isinstance(given, list):
        return given
    names = [step.get("name") for step in given if isinstance(step, dict)]
    return [*(step for step in own if step["name"] not in names), *given]


def _defaults(chosen: Mapping[str, str], request: Request) -> Request:
    """What the request is laid over: the schema's defaults, and the chosen options of groups."""
    packaged = groups.packaged(chosen)
    conditions = packaged.pop("when", {})
    base = merged(json.loads(msgspec.json.encode(Settings())), packaged)
    _check_keys(request, base)
    for key, branches in conditions.items():
        base = merged(base, _branch(key, request.get(key, base[key]), branches))
    return base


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


def _check_ranges(resolved: Request, base: Request) -> None:
    """Checks the numbers that are not in the schema: a recipe's own, and templates' widths."""
    for key in sorted((base.keys() & resolved.keys()) - set(parameters(Settings))):
        if type(base[key]) is int or str(base[key]).startswith("${"):
            convert(resolved[key], Offset if base[key] == 0 else Count, key)
    for key, value in flattened(resolved).items():
        if key.startswith(_TEMPLATES) and _WIDE_FORMAT.search(str(value)):
            raise UsageError(f"{key}={value} is not valid: a width may be at most 999.")


def _drop_unused(
    group: str, resolved: Request, request: Request, of_list: list[str]
) -> Iterator[str]:
    """Drops the parameters of the group's other options, and says so if the user gave them.

    `of_list` are the keys that a list of steps uses.
    """
    spec, given = resolved[group], request.get(group, {})
    if "_target_" in spec:
        taken = list(given)
    elif spec["name"] == "compose":
        taken = of_list
    else:
        taken = parameters(groups.CLASSES[group][spec["name"]])
    for key in sorted(spec.keys() - {"name", *taken}):
        del spec[key]
        if key in given:
            yield f"{group}.{key} has no effect with {group}={spec['name']}."
