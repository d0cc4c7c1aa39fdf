"""Turns a spec such as `{"name": "tile", "num_frames": 8}` into the object that it describes."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from clipkiln.errors import UsageError, did_you_mean

T = TypeVar("T")
Spec = dict[str, Any]

# Every number in the settings has one of these types, or a range of its own. Each range is far
# wider than real use, and keeps a slip from taking all memory or overflowing.
# Never put one in a union with a tuple of fixed length: msgspec 0.23 crashes on that.
Count = Annotated[int, msgspec.Meta(ge=1, le=100_000)]
"""Of things that are held in memory together, such as a clip's frames or a caption's tokens."""
LargeCount = Annotated[int, msgspec.Meta(ge=1, le=10**12)]
"""A ceiling, which costs nothing until it is reached."""
Parallel = Annotated[int, msgspec.Meta(ge=1, le=4096)]
"""Of processes, threads or requests at once."""
LONGEST_SIDE = 16_384
Side = Annotated[int, msgspec.Meta(ge=1, le=LONGEST_SIDE)]
"""A picture's height or width, in pixels."""
Offset = Annotated[int, msgspec.Meta(ge=0, le=100_000)]
Seed = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Factor = Annotated[float, msgspec.Meta(ge=0.001, le=100)]
Fps = Annotated[float, msgspec.Meta(ge=0.0001, le=1000)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1_000_000)]
Positive = Annotated[float, msgspec.Meta(ge=1e-9, le=1e12)]
Number = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]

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
    return convert(values, choices[name], f"{key}.")


def convert(values: Any, cls: type[T], prefix: str = "") -> T:
    """Converts `values` to a `cls`. A wrong one raises UsageError, with its key after `prefix`."""
    try:
        return msgspec.convert(values, cls)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$.")
    key = re.sub(r"\[.*", "", where.rstrip("`"))
    value = flattened(values).get(key) if isinstance(values, Mapping) else values
    if cause.startswith("Invalid enum") and value is not None:
        options = [v for kind in types_at(cls, key.split(".")) for v in getattr(kind, "values", [])]
        raise UsageError(f"Unknown {prefix}{key} {value!r}. {did_you_mean(str(value), options)}")
    setting = (prefix + key).rstrip(".") + ("" if value is None else f"={value}")
    raise UsageError(f"{setting} is not valid: {cause.rstrip('.')}.")


def types_at(cls: type[Any], key: Sequence[str]) -> list[inspect.Type]:
    """The types that the dataclass `cls` allows at this path of keys."""
    kinds = [_type_info(cls)]
    for part in key:
        kinds += [kind.item_type for kind in kinds if isinstance(kind, inspect.ListType)]
        inner = [kind.value_type for kind in kinds if isinstance(kind, inspect.DictType)]
        for kind in kinds:
            if isinstance(kind, inspect.DataclassType | inspect.StructType):
                inner += [field.type for field in kind.fields if field.name == part]
        kinds = [one for kind in inner for one in getattr(kind, "types", [kind])]
    return kinds


_type_info: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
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
