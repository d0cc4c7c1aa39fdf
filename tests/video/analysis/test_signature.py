"""Copies have near signatures, and different events before one camera do not."""

import itertools

import numpy as np
import pytest
from footage import thumbnails_of
from helpers import write_frames
from PIL import Image

from clipkiln.filters import Filters
from clipkiln.video.analysis import signature

BACKGROUND = np.random.default_rng(0).integers(60, 250, (9, 16, 3), np.uint8)
NUMBERS = np.arange(24)
# Where a small, dark figure is in each frame.
WALKS = {
    "across": [(10 + 5 * n, 60) for n in NUMBERS],
    "back": [(125 - 5 * n, 60) for n in NUMBERS],
    "down": [(120, 3 * n) for n in NUMBERS],
    "briefly": [(40 if 4 <= n < 8 else 999, 20) for n in NUMBERS],
    "standing": [(70, 30)] * 24,
    "nobody": [(999, 0)] * 24,
}


def signed(path, walk, size=(160, 90), light=1.0):
    frames = []
    for left, top in WALKS[walk]:
        picture = BACKGROUND.repeat(10, axis=0).repeat(10, axis=1)
        picture[top : top + 14, left : left + 7] = 30
        frames.append(np.array(Image.fromarray(np.uint8(picture * light)).resize(size)))
    with thumbnails_of(write_frames(path, frames)) as thumbnails:
        return signature.sign(thumbnails, signature.signature_frames(thumbnails.timeline))


def test_small_events_before_one_background_differ(tmp_path):
    signatures = {walk: signed(tmp_path / "v.mp4", walk) for walk in WALKS}
    for first, second in itertools.combinations(signatures, 2):
        distance = signature.distance(signatures[first], signatures[second])
        assert distance > Filters.duplicate_distance, (first, second)
    across, down = (set(signature.bands(signatures[walk])) for walk in ("across", "down"))
    assert not across & down  # so the index need not compare all clips of one camera


@pytest.mark.parametrize("walk", ["across", "nobody"])
@pytest.mark.parametrize("change", [{"size": (64, 36)}, {"light": 0.99}])
def test_copies_match(tmp_path, walk, change):
    original, copy = signed(tmp_path / "a.mp4", walk), signed(tmp_path / "b.mp4", walk, **change)
    assert signature.distance(original, copy) < Filters.duplicate_distance
    assert set(signature.bands(original)) & set(signature.bands(copy))
