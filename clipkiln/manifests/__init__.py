"""Reads manifests, folders and globs as a stream of records, without opening any video."""

import importlib
from typing import TYPE_CHECKING, Any

from clipkiln.manifests.manifest import Manifest, Reader
from clipkiln.manifests.options import ScanOptions

if TYPE_CHECKING:
    from clipkiln.manifests.formats import FORMATS
    from clipkiln.manifests.scan import Scan

__all__ = ["FORMATS", "Manifest", "Reader", "Scan", "ScanOptions"]

# Imported on first use, since workers need none of the formats.
_MODULES = {"FORMATS": "formats", "Scan": "scan"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
