"""Image models that give one vector a frame: timm's, transformers' and the user's own."""

import importlib
import os
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import numpy as np

from clipkiln.errors import UsageError
from clipkiln.models import pretrained
from clipkiln.models.base import Model
from clipkiln.models.checkpoints import Checkpoint, find, weights_digest
from clipkiln.models.preprocessing import Preprocessing
from clipkiln.util.code import imported_files
from clipkiln.util.specs import Spec
from clipkiln.util.targets import instantiate

if TYPE_CHECKING:
    from torch import Tensor

    from clipkiln.models.device import Device

_KEY = "features.model"
TORCHVISION = "torchvision/"
"""What the names of torchvision's video models start with."""


class VisionModel(Model):
    preprocessing = Preprocessing()

    def forward(self, *batch: "Tensor") -> "Tensor":
        """Encodes uint8 frames (B,H,W,3), or windows (B,T,H,W,3), to one vector each (B,D)."""
        import torch

        pixels = batch[0].movedim(-1, -3).float()
        mean, std = (
            torch.tensor(values, dtype=torch.float32, device=pixels.device).view(3, 1, 1) * 255
            for values in (self.preprocessing.mean, self.preprocessing.std)
        )
        vectors = self.vectors(pixels.sub_(mean).div_(std).to(self.torch_dtype()))
        if not isinstance(vectors, torch.Tensor):
            raise TypeError(f"it gives a {type(vectors).__name__}, not a tensor")
        if vectors.shape[:1] != pixels.shape[:1] or vectors.shape[2:].numel() != 1:
            raise ValueError(f"it gives {tuple(vectors.shape)} for {len(pixels)} frames")
        return vectors.reshape(len(pixels), -1).float()

    def vectors(self, pixels: "Tensor") -> Any:
        return self.module(pixels)

    def rehearse(self, device: "Device") -> None:
        rows = (2, self._trial) if self._trial else (2,)
        self.submit(device, np.zeros((*rows, *self.preprocessing.crop, 3), np.uint8)).result()


def image_model(model: str | Spec, dtype: str, trust_remote_code: bool) -> VisionModel:
    if not isinstance(model, str):
        return OwnModule(model, dtype)
    if model.startswith(TORCHVISION):
        raise UsageError(f"{model} names a video model. Set features.window, such as to 16.")
    checkpoint = find(_KEY, model)
    if "architecture" in checkpoint.config():
        return TimmModel(checkpoint, dtype)
    return TransformersModel(checkpoint, dtype, trust_remote_code)


class TimmModel(VisionModel):
    def __init__(self, checkpoint: Checkpoint, dtype: str) -> None:
        super().__init__(str(checkpoint), "timm", dtype)
        self._checkpoint = checkpoint
        self.preprocessing = Preprocessing.of_timm(checkpoint.config())

    def identity(self) -> Any:
        return self._checkpoint.identity(), self.dtype, self.preprocessing

    def load(self) -> Any:
        import torch

        name, revision = self._checkpoint.name(), self._checkpoint.revision
        source = f"local-dir:{name}" if os.path.isdir(name) else f"hf-hub:{name}@{revision}"
        timm = importlib.import_module("timm")
        module = timm.create_model(source, pretrained=True, num_classes=0)
        return module.to(self.torch_dtype(), memory_format=torch.channels_last)


class TransformersModel(VisionModel):
    def __init__(
        self, checkpoint: Checkpoint, dtype: str, trust_remote_code: bool, window: int | None = None
    ) -> None:
        super().__init__(str(checkpoint), "transformers", dtype, window)
        config = checkpoint.config()
        frames = (config.get("vision_config") or config).get("num_frames")
        if frames and frames != window:
            raise UsageError(
                f"{checkpoint} is a video model that takes {frames} frames at once. "
                f"Set features.window={frames}."
            )
        self._checkpoint, self._trust = checkpoint, trust_remote_code
        if not (data := checkpoint.config("preprocessor_config.json")):
            raise UsageError(
                f"{checkpoint} has no preprocessor_config.json. Name an image model of timm or "
                f"transformers, or your own module with {_KEY}._target_=."
            )
        self.preprocessing = Preprocessing.of_transformers(data)

    def identity(self) -> Any:
        return self._checkpoint.identity(), self.dtype, self.preprocessing, self._trust

    def load(self) -> Any:
        from transformers import AutoModel

        module, missing = pretrained.load_model(
            AutoModel, self._checkpoint, self.torch_dtype(), self._trust
        )
        self.require_weights([name for name in missing if not name.startswith("pooler.")])
        if missing:  # a classifier's files have no pooler, and a random one would be noise
            module.pooler = None
        return module

    def vectors(self, pixels: "Tensor") -> Any:
        output = getattr(self.module, "get_image_features", self.module)(pixel_values=pixels)
        pooled = output.get("pooler_output")
        return output.last_hidden_state[:, 0] if pooled is None else pooled


class OwnModule(VisionModel):
    serial = True  # it may keep what a hook saw on itself

    def __init__(self, spec: Spec, dtype: str, window: int | None = None) -> None:
        if not isinstance(spec.get("_target_"), str):
            raise UsageError(f"{_KEY} needs a name or a _target_, but it is {spec}.")
        super().__init__(f"{_KEY}._target_={spec['_target_']}", "torch", dtype, window)
        self._spec = spec

    def identity(self) -> Any:
        digests = [weights_digest(path) for path in _files(self._spec)]
        return self._spec, digests, self.dtype, self.preprocessing

    def load(self) -> Any:
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # untrained layers must not differ by run
            module = instantiate(self._spec, _KEY)
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"{self.name} gives a {type(module).__name__}. Give a torch module.")
        return module.to(self.torch_dtype())

    def vectors(self, pixels: "Tensor") -> Any:
        return self.module(pixels.contiguous())


def _files(value: Any) -> Iterator[str]:
    """Yields the source file of each `_target_` in a spec, and each file or model it names."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _source_file(inner) if key == "_target_" else _files(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _files(inner)
    elif isinstance(value, str) and (os.path.isfile(value) or _is_model_folder(value)):
        yield value


def _is_model_folder(path: str) -> bool:
    return os.path.isfile(os.path.join(path, "config.json"))


def _source_file(target: str) -> list[str]:
    """Finds the file that defines `target`, and the local ones that it imports, importing none."""
    folders, found, parts = [*sys.path, os.getcwd()], [], target.split(".")
    for depth, name in enumerate(parts):
        spec = PathFinder.find_spec(name, folders)
        if spec is None:
            break
        found = [spec.origin] if spec.origin else []
        folders = list(spec.submodule_search_locations or [])
        package = ".".join(parts[: depth + bool(folders)])
    return [*found, *(imported_files(found[0], package) if found else ())]
