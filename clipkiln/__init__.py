"""Exact, incremental video datasets as WebDataset shards."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipkiln.api import build, export, plan
    from clipkiln.errors import BadInput, ClipkilnError, Filtered, UsageError
    from clipkiln.features.pooling import pool_feature
    from clipkiln.reading.clips import clips
    from clipkiln.reading.dataset import Dataset
    from clipkiln.reading.layouts.vos import (
        VosBatch,
        VosDatapoint,
        VosFrame,
        VosObject,
        collate_vos,
    )
    from clipkiln.reading.loading.loader import Loader
    from clipkiln.reading.mix import Mix
    from clipkiln.reading.views import VideoScores

__all__ = [
    "BadInput",
    "ClipkilnError",
    "Dataset",
    "Filtered",
    "Loader",
    "Mix",
    "UsageError",
    "VideoScores",
    "VosBatch",
    "VosDatapoint",
    "VosFrame",
    "VosObject",
    "build",
    "clips",
    "collate_vos",
    "export",
    "plan",
    "pool_feature",
]

# Imported on first use: building needs no torch, and reading needs no Prefect.
_MODULES = {
    "build": "api",
    "clips": "reading.clips",
    "export": "api",
    "plan": "api",
    "Dataset": "reading.dataset",
    "Loader": "reading.loading.loader",
    "Mix": "reading.mix",
    "VideoScores": "reading.views",
    "pool_feature": "features.pooling",
    **dict.fromkeys(
        ("VosBatch", "VosDatapoint", "VosFrame", "VosObject", "collate_vos"), "reading.layouts.vos"
    ),
}


def __getattr__(name: str) -> Any:
    if name in ("annotations", "fields", "transforms"):
        return importlib.import_module(f"clipkiln.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'clipkiln' has no attribute {name!r}")
    return getattr(importlib.import_module(f"clipkiln.{_MODULES.get(name, 'errors')}"), name)


def __dir__() -> list[str]:
    return __all__
