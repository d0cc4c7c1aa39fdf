"""A perceptual hash of a stretch of video, which re-encoding and rescaling leave nearly alone.

A signature is four tiny pictures, from fixed shares of the duration. Its bands are pieces of its
SimHash: near signatures very likely share a band, and unrelated ones seldom do.
"""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.analysis.thumbnails import LUMA, Thumbnails, cell_means
from clipkiln.video.timeline import FrameIndices, Timeline

_MOMENTS = np.array([0.13, 0.38, 0.62, 0.87])
_LUMA_CELLS, _CHROMA_CELLS = 12, 4
_LUMA_BYTES = len(_MOMENTS) * _LUMA_CELLS**2
_BANDS, _BAND_BITS = 20, 22
# Added to a picture's contrast, so that noise does not set two flat pictures apart.
_NOISE_LEVELS = 4


def signature_frames(span: Timeline) -> FrameIndices:
    """Picks the frames to hash, at fixed shares of the duration whatever the frame rate."""
    half_frame = span.duration_seconds / len(span) / 2
    return span.shown_at(span.pts_seconds[0] + _MOMENTS * span.duration_seconds + half_frame)


def sign(thumbnails: Thumbnails, frames: FrameIndices) -> bytes:
    pictures = next(thumbnails.chunks(frames))
    luma = pictures @ LUMA
    chroma = [128 + (pictures[..., channel] - luma) / 2 for channel in (0, 2)]
    planes = [cell_means(luma, _LUMA_CELLS), *(cell_means(one, _CHROMA_CELLS) for one in chroma)]
    return np.concatenate(planes, axis=None).round().astype(np.uint8).tobytes()


def distance(one: bytes, other: bytes) -> float:
    """Returns two signatures' RMS difference over their contrast: about 1.4 if unrelated."""
    both = np.frombuffer(one + other, np.uint8).reshape(2, -1).astype(float)
    contrast = both[:, :_LUMA_BYTES].reshape(-1, _LUMA_CELLS**2).std(axis=1).mean()
    return float(np.sqrt(np.mean((both[0] - both[1]) ** 2)) / (contrast + _NOISE_LEVELS))


def bands(signature: bytes) -> list[int]:
    luma = np.frombuffer(signature, np.uint8, _LUMA_BYTES).reshape(len(_MOMENTS), -1).astype(float)
    centred = (luma - luma.mean(axis=1, keepdims=True).round()).ravel()  # whole, so sums are exact
    bits = (_planes() @ centred > 0).reshape(_BANDS, _BAND_BITS)
    values = bits @ (1 << np.arange(_BAND_BITS)) + (np.arange(_BANDS) << _BAND_BITS)
    return [int(value) for value in values]


@functools.cache
def _planes() -> NDArray[np.float64]:
    """Returns SimHash's random hyperplanes, drawn so that no NumPy release can change them."""
    noise = hashlib.shake_128(b"clipkiln").digest(_BANDS * _BAND_BITS * _LUMA_BYTES // 8)
    return np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(-1, _LUMA_BYTES) * 2.0 - 1
