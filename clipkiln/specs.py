"""Turns a spec such as `{"name": "tile", "num_frames": 8}` into the object that it describes."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec

from clipkiln.errors import UsageError, did_you_mean

T = TypeVar("T")
Spec = dict[str, Any]

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Settings of these two types are stored as absolute paths, the second only if that path exists.
Path = Annotated[str, msgspec.Meta(min_length=1, extra={"path": "always"})]
NameOrPath = Annotated[str, msgspec.Meta(min_length=1, extra={"path": "if_exists"})]


def parameters(cls: type[Any]) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def create(spec: Mapping[str, Any], choices: Mapping[str, type[T]], key: str) -> T:
    """The dataclass that `spec` names among `choices`, with its values type-checked.

    Only `choices` can be made, so a spec that came with a dataset is safe to pass. `key` is
    the config key that errors name.
    """
    values = dict(spec)
    name = str(values.pop("name", None))
    if name not in choices:
        raise UsageError(f"Unknown {key} {name!r}. {did_you_mean(name, choices)}")
    known = parameters(choices[name])
    for unknown in sorted(set(values) - set(known)):
        raise UsageError(f"{key}={name} has no {unknown!r}. {did_you_mean(unknown, known)}")
    try:
        return msgspec.convert(values, choices[name])
    except msgspec.ValidationError as error:
        raise UsageError(f"{key}={name}: {str(error).replace('$.', key + '.')}") from None


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping) and value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """`key=value` for each setting that is different in `after`."""
    old = flattened(before)
    changed = {
        key: value for key, value in flattened(after).items() if old.get(key, value) != value
    }
    return [f"{key}={'null' if value is None else value}" for key, value in changed.items()]
