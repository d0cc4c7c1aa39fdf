"""Feature streams, pooled to a fixed length and joined side by side."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipkiln.features import streams
from clipkiln.features.arrays import read_features
from clipkiln.features.pooling import pool
from clipkiln.fields.base import Field, FileField, Files
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.records import Record
from clipkiln.specs import Count, Path


@dataclass(frozen=True)
class FeatureSettings:
    streams: Path | list[Path] = field(default_factory=list)
    length: Count = 100
    pool: Literal["mean", "max"] = "mean"
    samples: Count = 3
    dtype: Literal["float32", "float64"] = "float32"

    @property
    def folders(self) -> list[str]:
        return [self.streams] if isinstance(self.streams, str) else self.streams

    def pooled(self, array: NDArray[Any]) -> NDArray[Any]:
        return pool(array, self.length, self.pool, self.samples).astype(self.dtype)

    def fields(self) -> list[Field]:
        return [PooledStreams(self)] if self.streams else []


@dataclass(frozen=True)
class PooledStreams(FileField):
    settings: FeatureSettings

    def identity(self) -> Any:
        settings = self.settings
        return settings.length, settings.pool, settings.samples, settings.dtype

    def files(self, record: Record) -> Files:
        found = (streams.find(stream, record.source) for stream in self.settings.folders)
        return {f"stream {number}": path for number, path in enumerate(found)}

    def encode(self, record: Record, files: Files) -> Members:
        pooled = [self.settings.pooled(read_features(path)) for path in files.values()]
        return {"features.npy": npy_bytes(np.concatenate(pooled, axis=1))}
