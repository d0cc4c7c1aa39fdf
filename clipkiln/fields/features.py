"""Features pooled to a fixed length: streams of them side by side, or a model's, from frames."""

import functools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from clipkiln.errors import UsageError
from clipkiln.features import streams
from clipkiln.features.arrays import read_features
from clipkiln.features.pooling import pool
from clipkiln.fields.base import Field, FileField, Files, PixelField, Sink, Tap
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.fields.modelled import Batches, ModelField
from clipkiln.models.floats import narrowed
from clipkiln.models.preprocessing import Channels
from clipkiln.models.vision import ImageModel, image_model
from clipkiln.records import Record
from clipkiln.util.specs import Count, NameOrPath, Path, Spec
from clipkiln.video.plans import ClipPlan

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CPU_BATCH, _CUDA_BATCH = 8, 64
_Positive = Annotated[float, Meta(gt=0)]


@dataclass(frozen=True)
class FeatureSettings:
    streams: Path | list[Path] = field(default_factory=list)
    length: Count = 100
    pool: Literal["mean", "max"] = "mean"
    samples: Count = 3
    dtype: Literal["float32", "float64", "float16", "bfloat16"] = "float32"
    model: NameOrPath | Spec | None = None
    every: Count = 16
    batch_size: Count | None = None
    size: Count | None = None
    mean: Channels | None = None
    std: tuple[_Positive, _Positive, _Positive] | None = None
    """`size`, `mean` and `std` override the model's own preprocessing."""

    @property
    def folders(self) -> list[str]:
        return [self.streams] if isinstance(self.streams, str) else self.streams

    @property
    def pooling(self) -> Any:
        return self.length, self.pool, self.samples, self.dtype

    def members(self, pooled: NDArray[Any], maker: str) -> Members:
        return {"features.npy": npy_bytes(narrowed(pooled, self.dtype, maker, "features.dtype"))}

    def fields(self, trust_remote_code: bool) -> list[Field]:
        if self.model is None:
            return [PooledStreams(self)] if self.streams else []
        if self.streams:
            raise UsageError("features.model and features.streams are both set. Keep one.")
        dtype = "float32" if self.dtype == "float64" else self.dtype
        model = image_model(self.model, dtype, trust_remote_code)
        own = model.preprocessing
        if self.size:
            own = replace(own, resize=self.size, crop=(self.size, self.size))
        model.preprocessing = replace(own, mean=self.mean or own.mean, std=self.std or own.std)
        return [FrameFeatures(model, self)]


@dataclass(frozen=True)
class PooledStreams(FileField):
    settings: FeatureSettings

    def identity(self) -> Any:
        return self.settings.pooling

    def files(self, record: Record) -> Files:
        found = (streams.find(stream, record.source) for stream in self.settings.folders)
        return {f"stream {number}": path for number, path in enumerate(found)}

    def encode(self, record: Record, files: Files) -> Members:
        settings = self.settings
        pooled = [
            pool(read_features(path), settings.length, settings.pool, settings.samples)
            for path in files.values()
        ]
        return settings.members(np.concatenate(pooled, axis=1), "pooling")


@dataclass(frozen=True)
class FrameFeatures(ModelField, PixelField):
    """An image model's features, pooled over time. Only frames that pooling reads are encoded."""

    model: ImageModel
    settings: FeatureSettings

    def identity(self) -> Any:
        return self.model.identity(), self.settings.every, self.settings.pooling

    def _reads(self, plan: ClipPlan) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Returns the positions that pooling interpolates at, and the vectors next to them."""
        settings = self.settings
        numbers = np.arange(len(plan.frame_indices[:: settings.every]), dtype=float)
        positions = pool(numbers[:, None], settings.length * settings.samples, samples=1)[:, 0]
        return positions, np.union1d(np.floor(positions), np.ceil(positions)).astype(np.intp)

    def tap(self, plan: ClipPlan) -> Tap:
        frames = plan.frame_indices[:: self.settings.every][self._reads(plan)[1]]
        return Tap(frames, self.model.preprocessing.plan(plan.geometry))

    def open(self, plan: ClipPlan, scratch: str, device: "Device | None") -> Sink:
        assert device is not None
        size = self.settings.batch_size or (_CUDA_BATCH if device.is_cuda else _CPU_BATCH)
        encode = functools.partial(self._pooled, *self._reads(plan))
        return Batches(self.model, device, size, encode)

    def _pooled(
        self, positions: NDArray[Any], numbers: NDArray[np.intp], vectors: NDArray[Any]
    ) -> Members:
        settings = self.settings
        before, after = (
            vectors[np.searchsorted(numbers, side(positions))] for side in (np.floor, np.ceil)
        )
        weights = positions[:, None] % 1
        with np.errstate(invalid="ignore"):
            values = before * (1 - weights) + after * weights
            bins = values.reshape(settings.length, settings.samples, -1)
            pooled = bins.mean(axis=1) if settings.pool == "mean" else bins.max(axis=1)
        return settings.members(pooled, self.model.name)
