"""Turns PQ and HLG pictures into BT.709, with BT.2100's formulas and BT.2408's white."""

import functools

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.video.display import HDR_TRANSFERS

_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_KNEE = 0.75
"""The share of white's light up to which a picture is left as it is."""
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_FROM_BT2020 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_FROM_P3 = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
_FROM_OTHER_PRIMARIES = {1: np.eye(3).tolist(), 12: _FROM_P3}


def tonemap(picture: VideoFrame, transfer_code: int, primaries_code: int) -> VideoFrame:
    """Maps a `gbrp16le` picture to `rgb24`. The curve is fixed, so a clip cannot flicker."""
    transfer = HDR_TRANSFERS[transfer_code]
    light = _linear_light(transfer).take(np.asarray(picture.to_ndarray(), np.uint16).reshape(-1, 3))
    if transfer == "hlg":
        light *= (_HLG_PEAK_NITS / _WHITE_NITS * _mixed(light, _BT2020_LUMA) ** 0.2)[:, None]
    matrix = np.array(_FROM_OTHER_PRIMARIES.get(primaries_code, _FROM_BT2020), np.float32)
    pixels = np.empty(light.shape, np.uint8)
    for channel, weights in enumerate(matrix):
        own = _mixed(light, weights).clip(0)
        above = (own - _KNEE).clip(0)
        # Light above the knee approaches white, and never reaches it.
        own += above / (1 + above / (1 - _KNEE)) - above
        pixels[:, channel] = own ** (1 / 2.4) * 255 + 0.5
    return VideoFrame.from_ndarray(pixels.reshape(picture.height, picture.width, 3), "rgb24")


def _mixed(light: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    # A matrix product would start BLAS's threads in every worker.
    mixed: NDArray[np.float32] = light[:, 0] * weights[0] + light[:, 1] * weights[1]
    mixed += light[:, 2] * weights[2]
    return mixed


@functools.cache
def _linear_light(transfer: str) -> NDArray[np.float32]:
    """Tabulates each 16-bit code's light: for PQ with white as 1, for HLG with its peak as 1."""
    code = np.linspace(0, 1, 2**16)
    if transfer == "hlg":
        upper = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(code <= 0.5, code**2 / 3, upper).astype(np.float32)
    root = code ** (1 / 78.84375)
    share = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return np.asarray(share * 10_000 / _WHITE_NITS, np.float32)
