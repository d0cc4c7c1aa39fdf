"""Features over time: streams of them side by side, or a model's, of frames or of windows."""

import functools
from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput, UsageError
from clipkiln.features import streams
from clipkiln.features.arrays import read_features
from clipkiln.features.pooling import pool
from clipkiln.fields.base import Field, FileField, Files, PixelField, Sink, Tap
from clipkiln.fields.imported import Finder
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.fields.modelled import Batches, ModelField
from clipkiln.manifests.media import stem
from clipkiln.models.floats import narrowed
from clipkiln.models.video import video_model
from clipkiln.models.vision import VisionModel, image_model
from clipkiln.records import Record
from clipkiln.util.specs import Count, NameOrPath, Number, Path, Positive, Side, Spec
from clipkiln.video.plans import ClipPlan

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CPU_BATCH_FRAMES, _CUDA_BATCH_FRAMES = 8, 64


@dataclass(frozen=True)
class FeatureSettings:
    streams: Path | list[Path] = field(default_factory=list)
    length: Count | None = 100
    """The number of rows to pool to. None keeps every row, with its time."""
    pool: Literal["mean", "max"] = "mean"
    samples: Count = 3
    dtype: Literal["float32", "float64", "float16", "bfloat16"] = "float32"
    model: NameOrPath | Spec | None = None
    every: Count = 16
    window: Count | None = None
    """How many frames a video model sees at once."""
    stride: Count | None = None
    """The frames from one row to the next: by default `window`, or without one, `every`."""
    batch_size: Count | None = None
    size: Side | None = None
    mean: tuple[Number, Number, Number] | None = None
    std: tuple[Positive, Positive, Positive] | None = None
    """`size`, `mean` and `std` override the model's own preprocessing."""

    @property
    def folders(self) -> list[str]:
        return [self.streams] if isinstance(self.streams, str) else self.streams

    @property
    def pooling(self) -> Any:
        return self.length, self.pool, self.samples, self.dtype

    @property
    def step(self) -> int:
        return self.stride or self.window or self.every

    def members(self, rows: NDArray[Any], maker: str, times: NDArray[Any] | None = None) -> Members:
        members = {"features.npy": npy_bytes(narrowed(rows, self.dtype, maker, "features.dtype"))}
        return members if times is None else members | {"feature_times.npy": npy_bytes(times)}

    def fields(self, trust_remote_code: bool) -> list[Field]:
        if self.model is None:
            kind = PooledStreams if self.length else WholeStreams
            return [kind(self)] if self.streams else []
        if self.streams:
            raise UsageError("features.model and features.streams are both set. Keep one.")
        dtype = "float32" if self.dtype == "float64" else self.dtype
        if self.window:
            model = video_model(self.model, dtype, trust_remote_code, self.window)
        else:
            model = image_model(self.model, dtype, trust_remote_code)
        own = model.preprocessing
        if self.size:
            own = replace(own, resize=self.size, crop=(self.size, self.size))
        model.preprocessing = replace(own, mean=self.mean or own.mean, std=self.std or own.std)
        return [FrameFeatures(model, self)]


@dataclass(frozen=True)
class PooledStreams(FileField):
    settings: FeatureSettings
    _finder: Finder = field(default_factory=Finder, repr=False, compare=False)

    def identity(self) -> Any:
        return self.settings.pooling

    def files(self, record: Record) -> Files:
        found = {}
        for number, stream in enumerate(self.settings.folders):
            path = self._finder.first(streams.candidates(stream, record.source), record)
            if path is None:
                message = f"the stream {stream} has no features named {stem(record.source)}."
                raise BadInput("missing_stream", f"{message} Extract them.")
            found[f"stream {number}"] = path
        return found

    def encode(self, record: Record, files: Files) -> Members:
        settings = self.settings
        assert settings.length is not None
        pooled = [
            pool(read_features(path), settings.length, settings.pool, settings.samples)
            for path in files.values()
        ]
        return settings.members(np.concatenate(pooled, axis=1), "pooling")


@dataclass(frozen=True)
class WholeStreams(PooledStreams):
    """Streams with all their rows. The manifest's `fps` or `duration` gives the rows' times."""

    def identity(self) -> Any:
        return self.settings.dtype, self.settings.window, self.settings.stride

    def inputs(self, record: Record) -> Any:
        return record.extra.get("fps"), record.extra.get("duration")

    def encode(self, record: Record, files: Files) -> Members:
        rows = streams.joined([read_features(path) for path in files.values()])
        times = streams.row_times(len(rows), record, self.settings.window, self.settings.stride)
        return self.settings.members(rows, "the stream", times)


@dataclass(frozen=True)
class FrameFeatures(ModelField, PixelField):
    """A model's features of frames, or of windows of them. Pooling makes only those it reads."""

    model: VisionModel
    settings: FeatureSettings

    def identity(self) -> Any:
        settings = self.settings
        spacing = (settings.window, settings.step) if settings.window else settings.step
        return self.model.identity(), spacing, settings.pooling

    def _reads(self, plan: ClipPlan) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """Returns the positions that pooling interpolates at, and the vectors next to them."""
        settings = self.settings
        spare = max(0, len(plan.frame_indices) - (settings.window or 1))
        positions = np.arange(spare // settings.step + 1, dtype=float)
        if settings.length:
            positions = pool(positions[:, None], settings.length * settings.samples, samples=1)[
                :, 0
            ]
        return positions, np.union1d(np.floor(positions), np.ceil(positions)).astype(np.intp)

    def _windows(self, plan: ClipPlan) -> NDArray[np.intp]:
        """Returns a row of the clip's frames for each vector. A short clip repeats its last."""
        firsts = self._reads(plan)[1] * self.settings.step
        frames: NDArray[np.intp] = firsts[:, None] + np.arange(self.settings.window or 1)
        return frames.clip(max=len(plan.frame_indices) - 1)

    def tap(self, plan: ClipPlan) -> Tap:
        frames = plan.frame_indices[np.unique(self._windows(plan))]
        return Tap(frames, self.model.preprocessing.plan(plan.geometry))

    def open(self, plan: ClipPlan, scratch: str, device: "Device | None") -> Sink:
        assert device is not None
        settings = self.settings
        frames = _CUDA_BATCH_FRAMES if device.is_cuda else _CPU_BATCH_FRAMES
        size = settings.batch_size or max(1, frames // (settings.window or 1))
        encode = functools.partial(self._pooled if settings.length else self._timed, plan)
        batches = Batches(self.model, device, size, encode)
        return _Windows(self._windows(plan), batches) if settings.window else batches

    def _timed(self, plan: ClipPlan, vectors: NDArray[Any]) -> Members:
        windows, times = self._windows(plan), np.subtract(plan.pts_seconds, plan.pts_seconds[0])
        firsts, lasts = times[windows[:, 0]], times[windows[:, -1]]
        middles = (firsts + lasts + 1 / plan.fps) / 2 if self.settings.window else firsts
        return self.settings.members(vectors, self.model.name, middles)

    def _pooled(self, plan: ClipPlan, vectors: NDArray[Any]) -> Members:
        settings, (positions, numbers) = self.settings, self._reads(plan)
        before, after = (
            vectors[np.searchsorted(numbers, side(positions))] for side in (np.floor, np.ceil)
        )
        weights = positions[:, None] % 1
        with np.errstate(invalid="ignore"):
            values = before * (1 - weights) + after * weights
            bins = values.reshape(-1, settings.samples, values.shape[1])
            pooled = bins.mean(axis=1) if settings.pool == "mean" else bins.max(axis=1)
        return settings.members(pooled, self.model.name)


class _Windows:
    """A sink that is given each frame once, and passes a window on when its last frame comes."""

    def __init__(self, windows: NDArray[np.intp], batches: Batches) -> None:
        self._batches, self._length = batches, windows.shape[1]
        self._ends_window = iter(np.isin(np.unique(windows), windows[:, -1]))
        self._latest: deque[NDArray[Any]] = deque(maxlen=self._length)

    def add(self, frame: VideoFrame) -> None:
        self._latest.append(frame.to_ndarray())
        if next(self._ends_window):
            missing = self._length - len(self._latest)
            self._batches.add_row(np.stack([*self._latest, *[self._latest[-1]] * missing]))

    def finish(self) -> Members:
        return self._batches.finish()
