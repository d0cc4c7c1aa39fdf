"""Tells whether a `_target_` that came with a dataset names a step class, without calling it."""

import importlib
import inspect
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from clipkiln.fields.base import Field
from clipkiln.util.code import is_installed

STEP_METHODS = {
    "sample": "timeline",
    "plan": "geometry",
    "read": "manifest",
    "score": "frames",
    "annotate": "clip",
    "forward": None,
}
"""The method of each kind of step, and the name that the docs give its first argument."""
_TORCHVISION = re.compile(r"torchvision\.(transforms\.v2|models\.video)\.[A-Za-z]\w*")
_OUR_FOLDER = os.path.dirname(os.path.dirname(inspect.getfile(Field)))


def is_step_class(target: str, dataset: str) -> bool:
    module, _, name = target.replace(":", ".").rpartition(".")
    parts = module.split(".")
    if not all(part.isidentifier() and not part.startswith("__") for part in (*parts, name)):
        return False
    # The current folder is searched for modules, also for those that other modules import.
    if parts[0] in sys.stdlib_module_names or _is_inside(os.getcwd(), dataset):
        return False
    if _TORCHVISION.fullmatch(target):  # these are documented as steps
        return True
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    source = _source_file(parts, dataset)
    if source is None:
        return False
    # Importing a script runs it, so a file that does not even hold the class is left alone.
    defines = re.search(rf"\bclass {name}\b".encode(), source.read_bytes())
    if not defines and source.name != "__init__.py":
        return False
    try:
        cls = vars(importlib.import_module(module)).get(name)
    except ImportError:
        return False
    return inspect.isclass(cls) and (issubclass(cls, Field) or _has_step_method(cls))


def _source_file(parts: list[str], dataset: str) -> Path | None:
    """Finds a module without importing it. None if it or a package above it is in the dataset."""
    spec: ModuleSpec | None = find_spec(parts[0])
    for inner in (*parts[1:], None):
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or [])
        if any(_is_inside(place, dataset) for place in (*folders, spec.origin) if place):
            return None
        if inner:
            spec = PathFinder.find_spec(inner, folders)
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def _has_step_method(cls: type) -> bool:
    """Libraries are full of classes that `read` or `sample`, so theirs must match more closely."""
    file = vars(sys.modules[cls.__module__]).get("__file__")
    own = file and not (is_installed(file) or _is_inside(file, _OUR_FOLDER))
    for name, method in inspect.getmembers_static(cls, inspect.isfunction):
        if name in STEP_METHODS:
            arguments = list(inspect.signature(method).parameters)
            if own or arguments[1:2] == [STEP_METHODS[name]]:
                return True
    return False


def _is_inside(path: str, folder: str) -> bool:
    """By either name, since a link may lead into the folder or out of it."""
    names = (os.path.abspath, os.path.realpath)
    return any(Path(name(path)).is_relative_to(name(folder)) for name in names)
