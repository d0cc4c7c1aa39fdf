"""The pixel ranges and strides of Open-Sora-Plan's autoencoders."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from clipkiln.errors import UsageError, did_you_mean

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

Pixels = TypeVar("Pixels", "Tensor", "NDArray[Any]")


class AutoencoderFormat(NamedTuple):
    mean: float
    std: float
    spatial_stride: int
    temporal_stride: int


AUTOENCODERS: dict[str, AutoencoderFormat] = {
    "CausalVAEModel_4x8x8": AutoencoderFormat(0.5, 0.5, 8, 4),
    "vqgan_imagenet_f16_1024": AutoencoderFormat(0.5, 0.5, 16, 1),
    "vqgan_imagenet_f16_16384": AutoencoderFormat(0.5, 0.5, 16, 1),
    "vqgan_gumbel_f8": AutoencoderFormat(0.5, 0.5, 8, 1),
    "stabilityai/sd-vae-ft-mse": AutoencoderFormat(0.5, 0.5, 8, 1),
    "stabilityai/sd-vae-ft-ema": AutoencoderFormat(0.5, 0.5, 8, 1),
    "CausalVQVAEModel_4x4x4": AutoencoderFormat(0.5, 1.0, 4, 4),
    "CausalVQVAEModel_4x8x8": AutoencoderFormat(0.5, 1.0, 8, 4),
    "VQVAEModel_4x4x4": AutoencoderFormat(0.5, 1.0, 4, 4),
    "VQVAEModel_4x8x8": AutoencoderFormat(0.5, 1.0, 8, 4),
    "bair_stride4x2x2": AutoencoderFormat(0.5, 1.0, 2, 4),
    "ucf101_stride4x4x4": AutoencoderFormat(0.5, 1.0, 4, 4),
    "kinetics_stride4x4x4": AutoencoderFormat(0.5, 1.0, 4, 4),
    "kinetics_stride2x4x4": AutoencoderFormat(0.5, 1.0, 4, 2),
}


def autoencoder(name: str) -> AutoencoderFormat:
    if name not in AUTOENCODERS:
        raise UsageError(f"Unknown autoencoder {name!r}. {did_you_mean(name, AUTOENCODERS)}")
    return AUTOENCODERS[name]


def norm(pixels: Pixels, name: str) -> Pixels:
    """Maps floats from 0 to 1, in any layout, to the range that the autoencoder `name` takes."""
    model = autoencoder(name)
    if "int" in str(pixels.dtype):
        raise TypeError(f"norm takes floats from 0 to 1, not {pixels.dtype}. Divide by 255 first.")
    normed: Pixels = (pixels - model.mean) / model.std
    return normed


def denorm(pixels: Pixels, name: str) -> Pixels:
    """The inverse of `norm`. Nothing is clamped."""
    model = autoencoder(name)
    restored: Pixels = pixels * model.std + model.mean
    return restored
