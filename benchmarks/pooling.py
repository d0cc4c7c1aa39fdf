"""Times feature pooling against a loop of SciPy interp1d calls: python benchmarks/pooling.py"""

import time
import timeit
from functools import partial

import numpy as np
from scipy.interpolate import interp1d

from clipkiln.features.pooling import pool

TARGET = 20
SHAPES = [(30, 200), (230, 200), (2000, 200), (230, 1024)]


def pool_with_scipy(array, length=100, samples=3):
    """One interpolator for the video, called once for each output row."""
    at = interp1d(np.arange(len(array)), array, axis=0)
    width = (len(array) - 1 - 2e-4) / length
    offsets = np.arange(samples) / samples
    return np.stack([at(1e-4 + (row + offsets) * width).mean(axis=0) for row in range(length)])


def cpu_ms(function, array, number):
    runs = timeit.repeat(partial(function, array), timer=time.process_time, number=number, repeat=7)
    return min(runs) / number * 1000


def main():
    print(f"{'input':>12} {'SciPy ms':>9} {'pool ms':>9} {'ratio':>7}   (target {TARGET}x)")
    for shape in SHAPES:
        array = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
        np.testing.assert_allclose(pool(array), pool_with_scipy(array), atol=1e-6)
        slow, fast = cpu_ms(pool_with_scipy, array, 5), cpu_ms(pool, array, 100)
        print(f"{shape!s:>12} {slow:9.2f} {fast:9.3f} {slow / fast:6.1f}x")


if __name__ == "__main__":
    main()
