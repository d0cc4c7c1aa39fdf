import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def shot():
    """Frames of a camera that pans over a smooth picture; each seed gives another picture."""

    def shot(seed, frames=12, size=(48, 80), speed=1):
        cells = np.random.default_rng(seed).integers(40, 256, (5, 16, 3), np.uint8)
        height, width = size
        wide = np.asarray(Image.fromarray(cells).resize((2 * width, height), Image.BICUBIC))
        starts = [round(number * speed * width / 80) for number in range(frames)]
        return [np.ascontiguousarray(wide[:, start : start + width]) for start in starts]

    return shot
