"""Pools a sequence of feature vectors to a fixed length."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clipkiln.errors import BadInput, UsageError, did_you_mean

MODES = ("mean", "max")
_MARGIN = 1e-4
# Wide features are pooled a few rows at a time, so that the working set stays in the cache.
_BLOCK_VALUES = 2**15


def pool(array: ArrayLike, length: int = 100, mode: str = "mean", samples: int = 3) -> NDArray[Any]:
    """Pools (N, D) features to float64 (length, D), with the bins of MMAction2's ActivityNet.

    Each row is the `mean` or `max` of `samples` linear interpolations, spaced evenly from its
    bin's left edge, so a long input has rows that are never read. A single row is repeated,
    and keeps its dtype.
    """
    if mode not in MODES:
        raise UsageError(f"Unknown pooling mode {mode!r}. {did_you_mean(mode, MODES)}")
    if min(length, samples) < 1:
        raise UsageError(f"Pooling has length {length} and samples {samples}. Give 1 or more.")
    rows: NDArray[Any] = np.asarray(array)
    check_shape(rows, "the array")
    if len(rows) == 1:
        return np.repeat(rows, length, axis=0)

    width = (len(rows) - 1 - 2 * _MARGIN) / length
    positions = _MARGIN + (np.arange(length)[:, None] + np.arange(samples) / samples) * width
    before = positions.astype(np.intp)
    neighbours = np.stack([before, before + 1], axis=-1)
    weights = np.stack([before + 1 - positions, positions - before], axis=-1)[:, :, None]
    if mode == "mean":
        # A mean of interpolations is a single weighted sum of all their neighbours.
        neighbours = neighbours.reshape(length, 1, -1)
        weights = weights.reshape(length, 1, 1, -1) / samples

    pooled = np.empty((length, rows.shape[1]))
    step = max(1, _BLOCK_VALUES // (2 * samples * rows.shape[1]))
    for start in range(0, length, step):
        block = slice(start, start + step)
        values = weights[block] @ rows[neighbours[block]].astype(np.float64, copy=False)
        values[:, :, 0].max(axis=1, out=pooled[block])
    return pooled


def pool_feature(
    data: ArrayLike, num_proposals: int = 100, num_sample_bins: int = 3, pool_type: str = "mean"
) -> NDArray[Any]:
    """Pools (N, D) features to (num_proposals, D), with the arguments and results of MMAction2."""
    return pool(data, num_proposals, pool_type, num_sample_bins)


def check_shape(array: NDArray[Any], name: str) -> None:
    if array.size == 0:
        raise BadInput(
            "empty_features", f"{name} is empty, with shape {array.shape}. Extract it again."
        )
    if array.ndim != 2:
        raise BadInput(
            "feature_shape",
            f"{name} has the shape {array.shape}. Save features as (steps, dimensions).",
        )
