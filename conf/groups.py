"""The config groups whose members are classes, and Hydra's composition of the packaged files."""

import copy
import dataclasses
import functools
import math
import threading
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, cast, get_args, get_type_hints

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from clipkiln.conf.runners import RunnerSettings
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.sampling import SAMPLERS
from clipkiln.transforms import TRANSFORMS
from clipkiln.transforms.autoencoders import autoencoder

CLASSES: dict[str, Mapping[str, type[Any]]] = {"sampling": SAMPLERS, "transform": TRANSFORMS}
FILE_GROUPS = ("recipe", "curate")
"""The groups whose members are YAML files, in the order in which they are laid."""
_lock = threading.Lock()

OmegaConf.register_new_resolver("clipkiln.product", lambda *factors: math.prod(factors))
OmegaConf.register_new_resolver(
    "clipkiln.ae_stride", lambda name, axis: getattr(autoencoder(name), f"{axis}_stride")
)


def choices() -> dict[str, list[str]]:
    folders = {group: (files("clipkiln.conf") / group).iterdir() for group in FILE_GROUPS}
    return {
        **{g: [file.name.removesuffix(".yaml") for file in found] for g, found in folders.items()},
        "sampling": list(SAMPLERS),
        "transform": [*TRANSFORMS, "compose"],
        "runner": list(get_args(get_type_hints(RunnerSettings)["name"])),
    }


def packaged(chosen: Mapping[str, str]) -> dict[str, Any]:
    """The packaged config with these group members, its interpolations unresolved."""
    known = choices()
    for group, name in chosen.items():
        if name not in known[group]:
            raise UsageError(f"Unknown {group} {name!r}. {did_you_mean(name, known[group])}")
    return copy.deepcopy(_composed(*(f"{_hydra_name(key)}={name}" for key, name in chosen.items())))


@functools.cache
def _composed(*overrides: str) -> dict[str, Any]:
    with _lock:
        _store_options()
        # The caller may be a Hydra app itself, and Hydra's state is global.
        outer = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            with initialize_config_module("clipkiln.conf", version_base="1.3"):
                config = compose("config", list(overrides))
        finally:
            GlobalHydra.instance().hydra = outer
    return cast(dict[str, Any], OmegaConf.to_container(config))


def _store_options() -> None:
    """Puts the options in Hydra's store, unless they are still there."""
    store, known = ConfigStore.instance(), choices()
    for group in ("sampling", "transform", "runner"):
        for name in known[group] if _hydra_name(group) not in store.repo else ():
            node = {"name": name, **_defaults(CLASSES.get(group, {}).get(name))}
            store.store(name, node, _hydra_name(group), package=group)


def _hydra_name(group: str) -> str:
    """Hydra's store is shared with the caller, who may have a `transform` group too."""
    return group if group in FILE_GROUPS else f"clipkiln_{group}"


def _defaults(cls: type[Any] | None) -> dict[str, Any]:
    fields = dataclasses.fields(cls) if cls else ()
    # A parameter that is left out of the repr is in the settings, and so in fingerprints, only
    # where it is given.
    listed = (field for field in fields if field.init and field.repr)
    return {f.name: f.default for f in listed if f.default is not dataclasses.MISSING}
