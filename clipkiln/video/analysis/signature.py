"""A perceptual hash of a stretch of video, which re-encoding and rescaling leave nearly alone.

A signature is eight tiny pictures, from fixed shares of the duration. Its bands are pieces of its
SimHash: near signatures very likely share a band, and others seldom do.
"""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.analysis.thumbnails import LUMA, SIDE, Pictures, Thumbnails
from clipkiln.video.timeline import FrameIndices, Timeline

REVISION = 2
"""Raise this when signatures change. Those of different revisions cannot be compared."""

_MOMENTS = np.arange(8) / 8 + 0.063
_LUMA_CELLS, _CHROMA_CELLS = 12, 4
_LUMA_BYTES = len(_MOMENTS) * _LUMA_CELLS**2
SIZE = _LUMA_BYTES + 2 * len(_MOMENTS) * _CHROMA_CELLS**2
"""A signature's length in bytes."""
_BANDS, _BAND_BITS = 24, 20
# Added to a picture's contrast, so that noise does not set two flat pictures apart.
_NOISE_LEVELS = 4
# What coding may change in a cell, in levels of 255, and rescaling, as a share of the steps to the
# cells beside it.
_CODING_LEVELS, _SCALING_SHARE = 3, 0.06
# The size of an event that is too small to count, and the weight of a difference in events.
_LEAST_EVENT, _EVENT_WEIGHT = 30, 0.6


def signature_frames(span: Timeline) -> FrameIndices:
    """Picks the frames to hash, at fixed shares of the duration whatever the frame rate."""
    half_frame = span.duration_seconds / len(span) / 2
    return span.shown_at(span.pts_seconds[0] + _MOMENTS * span.duration_seconds + half_frame)


def sign(thumbnails: Thumbnails, frames: FrameIndices) -> bytes:
    """Decodes these frames itself, since fine detail aliases in thumbnails, differently by size."""
    small = dict(thumbnails.pictures(frames, (SIDE, SIDE)))
    return sign_pictures(np.array([small[index] for index in frames.tolist()]))


def sign_pictures(pictures: Pictures) -> bytes:
    luma = np.asarray(pictures @ LUMA, np.float32)
    chroma = [128 + (pictures[..., channel] - luma) / 2 for channel in (0, 2)]
    planes = [_shrunk(luma, _LUMA_CELLS), *(_shrunk(plane, _CHROMA_CELLS) for plane in chroma)]
    return np.concatenate(planes, axis=None).round().astype(np.uint8).tobytes()


def distance(first: bytes, second: bytes) -> float:
    """Returns how much two signatures differ: near 0 for copies, and about 1.4 if unrelated.

    It is the larger of two shares: the pictures' RMS difference over their contrast, and the
    difference that coding cannot explain over all that happens in them. The second tells apart
    small events before one background.
    """
    both = np.frombuffer(first + second, np.uint8).reshape(2, -1).astype(float)
    luma = both[:, :_LUMA_BYTES].reshape(2, -1, _LUMA_CELLS, _LUMA_CELLS)
    contrast = luma.std(axis=(2, 3)).mean()
    overall = np.sqrt(np.mean((both[0] - both[1]) ** 2)) / (contrast + _NOISE_LEVELS)

    mean, difference = luma.mean(axis=0), luma[0] - luma[1]
    # A copy may be a little brighter, or have a little more contrast.
    centred = mean - mean.mean()
    difference -= difference.mean() + centred * np.sum(difference * centred) / (
        np.sum(centred**2) + 1
    )
    steps = sum(np.abs(mean - np.roll(mean, way, axis)) for way in (1, -1) for axis in (1, 2)) / 2
    unexplained = (np.abs(difference) - _CODING_LEVELS - _SCALING_SHARE * steps).clip(0)
    events = np.linalg.norm(luma - luma.mean(axis=1, keepdims=True))
    local = _EVENT_WEIGHT * np.linalg.norm(unexplained) / (events + _LEAST_EVENT)
    return float(max(overall, min(local, 1)))


def bands(signature: bytes) -> list[int]:
    """Hashes mostly what changes, so that clips from one fixed camera seldom share a band."""
    luma = np.frombuffer(signature, np.uint8, _LUMA_BYTES).reshape(len(_MOMENTS), -1).astype(float)
    # All of these are whole numbers, so that sums are exact on any machine.
    changes = luma - luma.mean(axis=0).round()
    events = changes - changes.clip(-_CODING_LEVELS, _CODING_LEVELS)
    values = 8 * events + luma - luma.mean(axis=1, keepdims=True).round()
    bits = (_planes() @ values.ravel() > 0).reshape(_BANDS, _BAND_BITS)
    numbers = bits @ (1 << np.arange(_BAND_BITS)) + (np.arange(_BANDS) << _BAND_BITS)
    return [int(number) for number in numbers]


def _shrunk(planes: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """Shrinks planes shaped (T, SIDE, SIDE) to (T, count, count)."""
    cells = planes.reshape(-1, count, SIDE // count, count, SIDE // count)
    return np.asarray(cells.mean(axis=(2, 4)))


@functools.cache
def _planes() -> NDArray[np.float64]:
    """Returns SimHash's random hyperplanes, drawn so that no NumPy release can change them."""
    noise = hashlib.shake_128(b"clipkiln").digest(_BANDS * _BAND_BITS * _LUMA_BYTES // 8)
    return np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(-1, _LUMA_BYTES) * 2.0 - 1
