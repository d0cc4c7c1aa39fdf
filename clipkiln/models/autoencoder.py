"""Diffusers' image and video autoencoders, with the scaling that their pipelines apply."""

import importlib
from typing import TYPE_CHECKING, Any

from clipkiln.errors import BadInput, UsageError
from clipkiln.models.base import Model
from clipkiln.models.checkpoints import Checkpoint

if TYPE_CHECKING:
    from torch import Tensor

    from clipkiln.models.device import Device

# Those whose pipelines scale latents by the config alone, a channel at a time.
_SCALED_BY_CONFIG = (
    *("AutoencoderKL", "AsymmetricAutoencoderKL", "AutoencoderKLTemporalDecoder", "VQModel"),
    *("AutoencoderDC", "AutoencoderTiny", "AutoencoderKLQwenImage", "AutoencoderKLWan"),
    *("AutoencoderKLCogVideoX", "AutoencoderKLHunyuanVideo", "AutoencoderKLHunyuanVideo15"),
    *("AutoencoderKLLTXVideo", "AutoencoderKLLTX2Video", "AutoencoderKLMochi"),
)
# The others take a first frame and then whole groups, and drop or trip over a partial one.
_TAKE_ANY_LENGTH = ("AutoencoderKLCogVideoX", "AutoencoderKLAllegro")


class LatentEncoder(Model):
    serial = True  # video autoencoders keep earlier frames' activations on themselves

    def __init__(
        self, checkpoint: Checkpoint, dtype: str, scale: bool, tiling: bool, num_frames: int | None
    ) -> None:
        """`num_frames` is the clip length to check the model against, or None if it varies."""
        super().__init__(str(checkpoint), "diffusers", dtype, num_frames)
        self._checkpoint, self._scale, self._tiling = checkpoint, scale, tiling
        self._class_name = str(checkpoint.config().get("_class_name", ""))
        if not any(word in self._class_name for word in ("Autoencoder", "VAE", "VQ")):
            raise UsageError(
                f"{checkpoint} is not a diffusers autoencoder. Name one, or a pipeline with a vae."
            )
        if scale and self._class_name not in _SCALED_BY_CONFIG:
            raise UsageError(
                f"{checkpoint}: how the latents of {self._class_name} are scaled is not known. "
                "Set latents.scale=false to store them as the encoder gives them."
            )

    def identity(self) -> Any:
        return self._checkpoint.identity(), self.dtype, self._scale, self._tiling

    def load(self) -> Any:
        diffusers = importlib.import_module("diffusers")
        module, report = getattr(diffusers, self._class_name).from_pretrained(
            self._checkpoint.root,
            torch_dtype=self.torch_dtype(),
            low_cpu_mem_usage=diffusers.utils.is_accelerate_available(),
            output_loading_info=True,
            **self._checkpoint.options,
        )
        self.require_weights([name for name in report["missing_keys"] if "decoder" not in name])
        if self._tiling:
            module.enable_tiling()
        return module

    @property
    def takes_video(self) -> bool:
        from torch.nn import Conv3d

        return any(isinstance(layer, Conv3d) for layer in self.module.encoder.modules())

    def check_length(self, frames: int) -> None:
        module = self.module
        if not self.takes_video or self._class_name in _TAKE_ANY_LENGTH:
            return
        if hasattr(module, "temperal_downsample"):  # spelled so in Wan and its kin
            group = 2 ** sum(module.temperal_downsample)
        else:
            group = getattr(module, "temporal_compression_ratio", 1)
        if spare := (frames - 1) % group:
            raise BadInput(
                "unfit_clip",
                f"{self.name} encodes one frame and then groups of {group}, so not {frames} "
                f"frames. Set sampling.num_frames={frames - spare} or {frames - spare + group}.",
            )

    def rehearse(self, device: "Device") -> None:
        try:
            self.check_length(self._trial or 1)
        except BadInput as unfit:
            raise UsageError(unfit.message) from None

    def forward(self, *batch: "Tensor") -> "Tensor":
        """Encodes uint8 (B,[T,]H,W,3) to (B,2,C,[T,]H,W): the mean and the standard deviation.

        The second axis has length 1 for an encoder that gives no distribution.
        """
        import torch

        pixels = (batch[0].movedim(-1, 1).float() / 127.5 - 1).to(self.torch_dtype())
        encoded = self.module.encode(pixels.contiguous(), return_dict=False)[0]
        if isinstance(encoded, torch.Tensor):
            moments = [encoded.float()]
        else:
            moments = [encoded.mean.float(), encoded.std.float()]
        if self._scale:
            shift, factor = self._scaling(moments[0])
            moments = [(moments[0] - shift) * factor, *(std * factor for std in moments[1:])]
        return torch.stack(moments, dim=1)

    def _scaling(self, latents: "Tensor") -> "tuple[Tensor, Tensor]":
        import torch

        config = self.module.config

        def per_channel(name: str, default: float) -> "Tensor":
            buffer = dict(self.module.named_buffers(recurse=False)).get(name)
            values = config.get(name) or default if buffer is None else buffer
            tensor = torch.as_tensor(values, dtype=torch.float32, device=latents.device)
            return tensor.view(-1, *[1] * (latents.ndim - 2))

        shift = per_channel("latents_mean", config.get("shift_factor") or 0)
        return shift, per_channel("scaling_factor", 1) / per_channel("latents_std", 1)
