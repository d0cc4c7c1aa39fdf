import numpy as np
import pytest
from places import REFERENCE
from scipy.interpolate import interp1d

from clipkiln.errors import BadInput, UsageError
from clipkiln.features.pooling import pool

with np.load(REFERENCE / "pooling.npz") as stored:
    CASES = dict(stored)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("mean", "max"))])
def test_matches_mmaction2(name):
    mode, steps, *short = name.split("_")
    result = pool(CASES[f"in_{steps}"], mode=mode, **({"length": 7, "samples": 5} if short else {}))
    np.testing.assert_allclose(result, CASES[name], atol=1e-6, rtol=0, strict=True)


@pytest.mark.parametrize("mode", ["mean", "max"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float64])
def test_wide_features_of_any_dtype_match_scipy(mode, dtype):
    array = np.random.default_rng(0).integers(0, 256, (57, 1500)).astype(dtype)
    positions = np.linspace(1e-4, 56 - 1e-4, 300, endpoint=False).reshape(100, 3)
    values = interp1d(np.arange(57), array.astype(float), axis=0)(positions)
    np.testing.assert_allclose(pool(array, mode=mode), getattr(values, mode)(1), atol=1e-9)


def test_errors_are_clear():
    with pytest.raises(UsageError, match="'maks'"):
        pool(np.ones((1, 4)), mode="maks")
    with pytest.raises(UsageError, match="length 0"):
        pool(np.ones((2, 4)), length=0)
    with pytest.raises(BadInput, match="empty"):
        pool(np.ones((0, 4)))
