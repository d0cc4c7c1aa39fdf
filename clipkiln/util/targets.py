"""Makes the objects that a config names with `_target_`: a user's own classes and functions."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.util.specs import Spec, create


def make_step(spec: Spec, choices: Mapping[str, type[Any]], key: str, method: str) -> Any:
    """Makes one of `choices` by its name, or a user's step, which must have this `method`."""
    if "_target_" not in spec:
        if not choices:
            raise UsageError(f"Each entry of {key} needs a _target_, but one is {spec}.")
        return create(spec, choices, key)
    made = instantiate(spec, key, method)
    if type(made).__module__ == "__main__":
        raise UsageError(f"{key}: workers cannot import {spec['_target_']}. Move it to a module.")
    return made


def instantiate(spec: Spec, key: str, method: str | None = None) -> Any:
    """Calls `spec["_target_"]` with the spec's other entries, and returns the result.

    The module may be installed or in the current folder. Raises UsageError, naming the config
    `key`, if the object cannot be made or has no such `method`.
    """
    import hydra.errors
    import hydra.utils

    target = str(spec.get("_target_"))
    setting = f"{key}._target_={target}"
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        made = hydra.utils.instantiate(spec, _target_=target.replace(":", "."), _convert_="all")
    except hydra.errors.InstantiationException as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise UsageError(f"{setting} cannot be made: {cause}") from None
    if method and not hasattr(made, method):
        raise UsageError(f"{setting} has no {method} method. See docs/extending.md.")
    return made
