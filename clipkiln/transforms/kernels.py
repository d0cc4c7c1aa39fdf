"""Which input pixels each output pixel of a resize reads, along one axis."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from clipkiln.geometry import Kernel, ResizeStep

PILLOW_SUPPORT: dict[Kernel, float] = {"pillow_box": 0.5, "pillow_bilinear": 1, "pillow_bicubic": 2}


def nearest_indices(n: int, m: int, step: ResizeStep) -> NDArray[np.int64]:
    """Returns, for each of `m` output pixels, the nearest of the `n` input pixels."""
    doubled = 2 * np.arange(m) + 1
    if m == n:
        return np.arange(m)
    if step.kernel == "open_sora":
        indices = doubled * (n - 1) // (2 * (m - 1)) if m > 1 else np.zeros(1, np.int64)
    elif step.scale is not None and step.kernel not in PILLOW_SUPPORT:
        indices = (doubled / (2 * step.scale)).astype(np.int64)
    else:
        indices = doubled * n // (2 * m)
    return np.minimum(indices, n - 1)


@lru_cache(maxsize=64)
def pillow_taps(n: int, m: int, kernel: Kernel) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Returns the input indices and weights of Pillow's resize from `n` to `m`, as (taps, m)."""
    ratio = n / m
    stretch = max(ratio, 1.0)
    support = PILLOW_SUPPORT[kernel] * stretch
    centres = (np.arange(m) + 0.5) * ratio
    first = np.maximum((centres - support + 0.5).astype(np.int64), 0)
    stop = np.minimum((centres + support + 0.5).astype(np.int64), n)
    indices = first + np.arange((stop - first).max())[:, None]
    x = (indices - centres + 0.5) * (1 / stretch)
    distance = np.abs(x)
    if kernel == "pillow_box":
        weights = np.where((x > -0.5) & (x <= 0.5), 1.0, 0.0)
    elif kernel == "pillow_bilinear":
        weights = np.maximum(1 - distance, 0)
    else:
        near = (1.5 * distance - 2.5) * distance * distance + 1
        far = (((distance - 5) * distance + 8) * distance - 4) * -0.5
        weights = np.where(distance < 1, near, np.where(distance < 2, far, 0))
    weights[indices >= stop] = 0
    return np.minimum(indices, n - 1), weights / weights.sum(0)
