"""Turns a spec such as `{"name": "tile", "num_frames": 8}` into the object that it describes."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from clipkiln.errors import UsageError, did_you_mean

T = TypeVar("T")
Spec = dict[str, Any]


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
