"""A clip as an autoencoder's latents, stored as (2,C,T,H,W): the mean and the deviation."""

import functools
import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.base import Field, PixelField, Sink
from clipkiln.fields.imported import ImportedLatents
from clipkiln.fields.members import Members, npy_bytes
from clipkiln.fields.modelled import Batches, ModelField
from clipkiln.models.autoencoder import LatentEncoder
from clipkiln.models.checkpoints import find, first_line
from clipkiln.models.floats import Precision, narrowed
from clipkiln.reading.spec import ReadSpec
from clipkiln.util.specs import Count, NameOrPath, Path
from clipkiln.video.plans import ClipPlan

if TYPE_CHECKING:
    from clipkiln.models.device import Device

_CPU_BATCH, _CUDA_BATCH = 1, 16
# How torch's layers refuse an input that is too small, or that does not divide evenly.
_UNFIT_SHAPE = re.compile(
    r"Kernel size can't be greater|[Oo]utput size is too small|Padding size should be less"
    r"|smaller than kernel size|Sizes of tensors must match|must match the size of tensor"
    r"|is invalid for input of size|Provided sizes .* don't multiply|to be divisible by"
)


@dataclass(frozen=True)
class LatentSettings:
    model: NameOrPath | None = None
    """A diffusers autoencoder, or a pipeline that has one."""
    dtype: Precision = "float32"
    """What it runs in, and its output is stored in."""
    scale: bool = True
    """Whether latents are shifted and scaled for the denoiser. Cosmos and FLUX.2 need false."""
    tiling: bool = False
    """Encodes in tiles, to save memory."""
    batch_size: Count | None = None
    """Frames in a batch of an image autoencoder. By default 1 on the CPU, and 16 on CUDA."""
    files: Path | None = None
    """A place of `.npy` latents to import, shaped (C, T, H, W)."""

    def fields(self, read: ReadSpec, num_frames: int | None) -> list[Field]:
        """Returns the latents field, if any. `num_frames` is the clip length, where it is fixed."""
        if self.model is None:
            return [ImportedLatents(self.files, read)] if self.files else []
        if self.files:
            raise UsageError("latents.model and latents.files are both set. Keep one.")
        checkpoint = find("latents.model", self.model, "vae")
        model = LatentEncoder(checkpoint, self.dtype, self.scale, self.tiling, num_frames)
        return [Latents(model, self.batch_size)]


@dataclass(frozen=True)
class Latents(ModelField, PixelField):
    model: LatentEncoder
    batch_size: int | None

    def open(self, plan: ClipPlan, scratch: str, device: "Device | None") -> Sink:
        assert device is not None
        self.model.ready(device)
        self.model.check_length(len(plan.frame_indices))
        if self.model.takes_video:
            return _Shaped(_WholeVideo(self, plan, device), self.model.name, plan)
        size = self.batch_size or (_CUDA_BATCH if device.is_cuda else _CPU_BATCH)
        encode = functools.partial(self._of_images, plan)
        return _Shaped(Batches(self.model, device, size, encode), self.model.name, plan)

    def _of_images(self, plan: ClipPlan, moments: NDArray[Any]) -> Members:
        return self.members(plan, np.moveaxis(moments, 0, 2))

    def members(self, plan: ClipPlan, moments: NDArray[Any]) -> Members:
        height, width = plan.geometry.size
        stride = 2 ** round(math.log2(max(height, width) / max(moments.shape[-2:])))
        if height % stride or width % stride:
            raise BadInput(
                "unfit_clip",
                f"{self.model.name} shrinks frames {stride} times, which does not divide "
                f"{height}x{width}. Set transform.size to multiples of {stride}.",
            )
        stored = narrowed(moments, self.model.dtype, self.model.name, "latents.dtype")
        return {"latents.npy": npy_bytes(stored)}


class _WholeVideo:
    def __init__(self, field: Latents, plan: ClipPlan, device: "Device") -> None:
        self._field, self._plan, self._device = field, plan, device
        self._clip = np.empty((1, len(plan.frame_indices), *plan.geometry.size, 3), np.uint8)
        self._frames = iter(self._clip[0])

    def add(self, frame: VideoFrame) -> None:
        next(self._frames)[:] = frame.to_ndarray()

    def finish(self) -> Members:
        moments = self._field.model.submit(self._device, self._clip).result()
        return self._field.members(self._plan, moments[0].numpy())


@dataclass(frozen=True)
class _Shaped:
    """Rejects a clip whose shape the model's layers cannot take. Other errors stop the run."""

    sink: Sink
    name: str
    plan: ClipPlan

    def add(self, frame: VideoFrame) -> None:
        self._call(self.sink.add, frame)

    def finish(self) -> Members:
        members: Members = self._call(self.sink.finish)
        return members

    def _call(self, method: Any, *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except RuntimeError as error:
            if not _UNFIT_SHAPE.search(str(error)):
                raise
            height, width = self.plan.geometry.size
            raise BadInput(
                "unfit_clip",
                f"{self.name} cannot take {len(self.plan.frame_indices)} frames of {height}x"
                f"{width} ({first_line(error)}). Change sampling.num_frames or transform.size.",
            ) from None
