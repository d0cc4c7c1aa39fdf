"""Each score that needs no model finds its defect, and is not misled by the others."""

import numpy as np
import pytest
from footage import real_frames, thumbnails_of
from helpers import write_frames
from PIL import Image
from places import needs_real
from scipy.ndimage import gaussian_filter

from clipkiln.video.analysis import thumbnails as storage
from clipkiln.video.analysis.measures import MEASURES, score

REAL_CLIPS = ["01_dog.mp4", "03_blocks.mp4", "test.mp4"]


@pytest.fixture(params=["generated", *(pytest.param(n, marks=needs_real) for n in REAL_CLIPS)])
def clip(request):
    """24 frames in which something moves."""
    if request.param != "generated":
        return real_frames(request.param)[60:84]
    cells = np.random.default_rng(0).integers(30, 220, (12, 30, 3), np.uint8)
    wide = cells.repeat(8, axis=0).repeat(8, axis=1)
    return np.stack([wide[:, start : start + 160] for start in range(24)])


@pytest.fixture
def measure(tmp_path):
    def measure(frames, name, step=1, **options):
        pictures = np.ascontiguousarray(np.clip(frames, 0, 255), np.uint8)
        with thumbnails_of(write_frames(tmp_path / "v.mp4", pictures, **options)) as thumbnails:
            return score(thumbnails, np.arange(0, len(frames), step), [name])[name]

    return measure


def test_blur_lowers_sharpness_even_between_black_bars(clip, measure):
    clip = clip[:4]
    soft, blurred = (gaussian_filter(clip, (0, sigma, sigma, 0)) for sigma in (1, 3))
    sharp, less, least = (measure(frames, "sharpness") for frames in (clip, soft, blurred))
    assert sharp > 1.5 * less > 3 * least
    assert measure(np.pad(blurred, [(0, 0), (12, 12), (0, 0), (0, 0)]), "sharpness") < less


def test_noise_and_flicker_raise_motion_but_not_movement(clip, measure):
    rng, still = np.random.default_rng(0), clip[:1].repeat(len(clip), axis=0)
    noisy = still + rng.normal(0, 12, still.shape)
    flickering = still * rng.uniform(0.75, 1.2, (len(still), 1, 1, 1))
    assert measure(clip, "movement") > 2
    for frames in (noisy, flickering):
        assert measure(frames, "motion") > 1
        assert measure(frames, "movement") < 0.5


@pytest.mark.parametrize(("percent_a_second", "step"), [(5, 1), (15, 1), (15, 4), (60, 1)])
def test_movement_is_the_speed_of_a_pan(measure, percent_a_second, step):
    texture = gaussian_filter(np.random.default_rng(0).normal(128, 400, (96, 320)), 3)
    wide = Image.fromarray(texture.clip(0, 255).astype(np.uint8)).convert("RGB")
    lefts = np.arange(24) / 24 * 160 * percent_a_second / 100
    frames = [wide.resize((160, 96), box=(left, 0, left + 160, 96)) for left in lefts]
    assert measure(np.array(frames), "movement", step) == pytest.approx(percent_a_second, rel=0.25)


def test_frozen_is_the_share_of_repeated_frames(clip, measure):
    numbers = np.arange(len(clip))
    assert measure(clip, "frozen") < 0.1
    assert measure(clip[numbers * 0], "frozen") == 1
    assert measure(clip[numbers // 2 * 2], "frozen") == pytest.approx(12 / 23, abs=0.1)
    assert measure(clip[numbers.clip(max=17)], "frozen") == pytest.approx(6 / 23, abs=0.1)


def test_scores_depend_on_neither_padding_nor_chunks(shot, tmp_path, monkeypatch):
    with thumbnails_of(write_frames(tmp_path / "v.mp4", shot(1, 9))) as thumbnails:
        whole = score(thumbnails, np.arange(9), MEASURES)
        monkeypatch.setattr(storage, "_CHUNK_FRAMES", 4)
        assert score(thumbnails, np.arange(16).clip(max=8), MEASURES) == whole
        assert set(score(thumbnails, np.zeros(4, int), MEASURES)) == {"brightness", "sharpness"}


def test_sharpness_is_the_same_in_rgb_and_yuv(clip, measure):
    in_rgb = measure(clip[:2], "sharpness", lossless=True)
    assert measure(clip[:2], "sharpness") == pytest.approx(in_rgb, rel=0.1)
