"""Floats in `.npy` members. NumPy has no bfloat16, so its bits go in a field of that name."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import BadInput

Precision = Literal["float32", "float16", "bfloat16"]
BFLOAT16 = np.dtype([("bfloat16", "<u2")])


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """Converts stored bfloat16 to float32, which NumPy can compute with; others are unchanged."""
    if array.dtype != BFLOAT16:
        return array
    return (array["bfloat16"].astype(np.uint32) << 16).view(np.float32)


def narrowed(values: NDArray[Any], dtype: str, maker: str, key: str) -> NDArray[Any]:
    """Converts to the stored `dtype`, rejecting NaN and infinity. Errors name `maker` and `key`."""
    with np.errstate(over="ignore"):
        if dtype == "bfloat16":
            bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
            nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
            stored = nearest_even.astype("<u2").view(BFLOAT16)
        else:
            stored = values.astype(dtype)
    if not (np.isfinite(values).all() and np.isfinite(widened(stored)).all()):
        remedy = f"Set {key}=bfloat16 or float32." if dtype == "float16" else "Check its weights."
        raise BadInput("non_finite_output", f"{maker} gives NaN or infinity in {dtype}. {remedy}")
    return stored
