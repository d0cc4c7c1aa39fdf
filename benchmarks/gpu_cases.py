"""What gpu.py runs: each of the torch engine's kernels, and each kind of model.

The models are clipkiln's own classes around torch modules with seeded random weights, so that
nothing is downloaded, and neither transformers nor diffusers is needed.
"""

import functools
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torchvision import models

from clipkiln.geometry import Geometry, Kernel, TorchvisionStep
from clipkiln.models.autoencoder import LatentEncoder
from clipkiln.models.base import Model
from clipkiln.models.device import transform_frames
from clipkiln.models.text import TextEncoder
from clipkiln.models.video import OwnVideoModule
from clipkiln.models.vision import OwnModule
from clipkiln.transforms.kernels import PILLOW_SUPPORT

_VOCABULARY = 1000
_INTEGER_KERNELS = ("nearest", *PILLOW_SUPPORT)


@dataclass(frozen=True)
class Case:
    name: str
    submit: Callable[..., Future[Tensor]]
    """Takes a Device and the batch's arrays."""
    batch: tuple[NDArray[Any], ...]
    levels: int | None = None
    """For pictures, how many of the 255 levels a GPU's may be from the CPU's."""
    in_dtype: Callable[[str], Model] | None = None
    """For a model, makes it in this dtype."""


def transform_cases(small: bool) -> Iterator[Case]:
    count, height, width, side = (3, 36, 64, 14) if small else (8, 720, 1280, 256)
    frames = _pictures(count, height, width)
    cropped = Geometry((height, width)).crop(1, 2, height - 3, width - 7)

    def case(name: str, geometry: Geometry, levels: int) -> Case:
        function = functools.partial(transform_frames, geometry=geometry)
        return Case(name, lambda device, rows: device.submit(function, rows), (frames,), levels)

    for kernel in get_args(Kernel):
        levels = 0 if kernel in _INTEGER_KERNELS else 1
        yield case(f"resize {kernel}", cropped.resize(side, 2 * side, kernel).flip(), levels)
    factor = side / cropped.size[0]
    scaled = cropped.resize(side, int(cropped.size[1] * factor), "bilinear", factor)
    yield case("resize by a factor", scaled, 1)
    resized = cropped.resize(side, side, "nearest")
    noise = TorchvisionStep(side, side, json.dumps({"name": "GaussianNoise"}), seed=1)
    yield case("torchvision step", Geometry(resized.input_size, (*resized.steps, noise)), 0)


def model_cases(small: bool) -> Iterator[Case]:
    side, rows, width, tokens = (16, 2, 8, 6) if small else (224, 16, 64, 128)
    image, video = models.resnet18, models.video.r3d_18
    if small:
        image, video = (functools.partial(kind, 3, 4, side) for kind in (nn.Conv2d, nn.Conv3d))
    random = np.random.default_rng(0)
    ids = random.integers(0, _VOCABULARY, (rows, tokens))
    mask = (np.arange(tokens) < random.integers(1, tokens, (rows, 1))).astype(np.int64)
    frames, windows = _pictures(rows, side, side), _pictures(2, 16, *[min(side, 112)] * 2)
    kinds: list[tuple[str, Callable[..., Model], Callable[[], nn.Module], Any]] = [
        ("frame features", _Frames, image, (frames,)),
        ("window features", _Windows, video, (windows,)),
        ("image latents", _Latents, lambda: _Autoencoder(nn.Conv2d, width), (frames,)),
        ("video latents", _Latents, lambda: _Autoencoder(nn.Conv3d, width), (windows,)),
        ("text embeddings", _Text, lambda: _Transformer(8 * width), (ids, mask)),
    ]
    for name, kind, make, batch in kinds:
        in_dtype = functools.partial(kind, make)
        yield Case(name, in_dtype("float32").submit, batch, in_dtype=in_dtype)


def _pictures(*shape: int) -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


class _Seeded(Model):
    """Takes the place of a model's files."""

    def __init__(self, make: Callable[[], nn.Module], dtype: str) -> None:
        Model.__init__(self, type(self).__name__, "torch", dtype)
        self._make = make

    def load(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return self._make().to(self.torch_dtype())


class _Frames(_Seeded, OwnModule):
    serial = False


class _Windows(_Seeded, OwnVideoModule):
    serial = False


class _Latents(_Seeded, LatentEncoder):
    _scale = True


class _Text(_Seeded, TextEncoder):
    _layer = None


class _Autoencoder(nn.Module):
    """An encoder with the interface of diffusers' autoencoders."""

    def __init__(self, convolution: type[nn.Conv2d] | type[nn.Conv3d], width: int) -> None:
        super().__init__()
        self.config = {"scaling_factor": 0.3, "latents_std": [2, 0.5, 3, 1.5]}
        self.register_buffer("latents_mean", torch.randn(4))
        self.encoder = nn.Sequential()
        for channels in (3, width, width):
            self.encoder.extend(
                [convolution(channels, width, 3, 2, 1), nn.GroupNorm(2, width), nn.SiLU()]
            )
        self.encoder.append(convolution(width, 8, 1))

    def encode(self, pixels: Tensor, return_dict: bool) -> tuple[SimpleNamespace]:
        mean, log_variance = self.encoder(pixels).chunk(2, dim=1)
        return (SimpleNamespace(mean=mean, std=(log_variance / 2).exp()),)


class _Transformer(nn.Module):
    """An encoder with the interface of transformers' text models."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(_VOCABULARY, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 8, 4 * width) for _ in range(2)
        )

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> SimpleNamespace:
        states = self.embedding(input_ids.T)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=attention_mask == 0)
        return SimpleNamespace(last_hidden_state=states.transpose(0, 1))
