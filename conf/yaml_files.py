"""Reads a user's YAML file, and those that its `defaults` list names.

Hydra's composer is not used for this: it would refuse `override /recipe:` in such a file, and any
file not named `.yaml`.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clipkiln.errors import UsageError
from clipkiln.util.specs import Spec

_MOST_REPEATED_VALUES = 10_000


def read_layers(path: Path, includers: tuple[Path, ...] = ()) -> Iterator[Spec]:
    """Yields the settings of each entry of `defaults` in turn, and then the file's own."""
    if path.resolve() in includers:
        raise UsageError(f"{path} includes itself through `defaults`. Remove that entry.")
    includers = (*includers, path.resolve())
    settings = _load(path)
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must hold `key: value` lines.")
    settings.pop("hydra", None)
    defaults = settings.pop("defaults", None) or []
    for entry in defaults if isinstance(defaults, list) else [None]:
        if isinstance(entry, str):
            if entry.strip("/") not in ("_self_", "config"):  # Hydra's names for this file and ours
                yield from read_layers(
                    path.parent / f"{entry.removesuffix('.yaml')}.yaml", includers
                )
        elif isinstance(entry, dict) and len(entry) == 1:
            ((group, name),) = entry.items()
            group = str(group).removeprefix("override ").strip("/ ")
            own = path.parent / group / f"{name}.yaml"
            if group == "recipe" and own.is_file():
                yield from read_layers(own, includers)
            else:
                yield {group: _load(own) if own.is_file() else name}
        else:
            raise UsageError(
                f"{path}: `defaults` must be a list, each entry a file's name or one "
                f"`group: option`, but it is {defaults}."
            )
    yield settings


def _load(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8")
        if not _is_small(yaml.compose(text, yaml.SafeLoader), len(text) + _MOST_REPEATED_VALUES):
            raise UsageError(
                f"The aliases in {path} contain themselves, or repeat more than "
                f"{_MOST_REPEATED_VALUES:,} values. Write the values out."
            )
        return OmegaConf.to_container(OmegaConf.load(io.StringIO(text)))
    except (OSError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"The config file {path} cannot be read: {cause}") from None


def _is_small(document: yaml.Node | None, most: int) -> bool:
    """Whether it has at most `most` values once its aliases are written out."""
    pending = [document]
    for node in pending:
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            pending += [value for _, value in node.value]
        if len(pending) > most:
            return False
    return True
