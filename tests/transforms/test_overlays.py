"""What `remove_overlays` makes of known boxes, and how buckets take the result."""

import contextlib

import numpy as np
import pytest
from helpers import write_frames

from clipkiln.errors import Filtered
from clipkiln.geometry import CropStep, Geometry
from clipkiln.transforms import Buckets, RemoveBorders
from clipkiln.transforms.overlays import RemoveOverlays
from clipkiln.video.analysis.analyst import Analyst
from clipkiln.video.opening import open_source


class Notebook(dict):
    recall, remember, timing = dict.get, dict.__setitem__, contextlib.nullcontext

    def count_frame(self):
        pass


@pytest.fixture
def analyst(shot, tmp_path, monkeypatch):
    """A film of 100x100, whose picture is rows 20 to 80. Rows 88 to 94 hold a white subtitle."""
    monkeypatch.setattr("clipkiln.video.analysis.lettering.require_detector", lambda: None)
    frames = np.pad(shot(1, 4, size=(60, 100)), ((0, 0), (20, 20), (0, 0), (0, 0)))
    frames[:, 88:94, 30:70] = 255
    with (
        open_source(str(write_frames(tmp_path / "v.mp4", frames, lossless=True))) as source,
        contextlib.closing(Analyst(source, str(tmp_path), Notebook())) as analyst,
    ):
        yield analyst


def cropped(analyst, boxes, **options):
    analyst.overlays, frames = lambda clips: [boxes], np.arange(4)
    [inside] = RemoveBorders().inspect(analyst, [(frames, Geometry((100, 100)))])
    return RemoveOverlays(**options).inspect(analyst, [(frames, inside)])[0]


def test_a_subtitle_on_a_bar_goes_with_the_whole_bar(analyst):
    assert cropped(analyst, [(0.29, 0.87, 0.71, 0.95)]).window == CropStep(20, 0, 60, 100)


def test_a_clip_that_would_lose_too_much_is_refused(analyst):
    boxes = [(0.29, 0.87, 0.71, 0.95), (0.4, 0.4, 0.7, 0.6)]
    refusal = cropped(analyst, boxes)
    assert isinstance(refusal, Filtered) and refusal.reason == "overlay"
    assert "40% of the picture, below transform.min_area=0.5" in refusal.message
    assert cropped(analyst, boxes, min_area=0.4).window == CropStep(20, 0, 60, 40)
    assert isinstance(cropped(analyst, [(0, 0, 1, 1)], min_area=0), Filtered)


def test_a_crop_does_not_cost_a_clip_the_bucket_that_its_frame_fitted():
    buckets, rng = Buckets(sizes=((480, 832),)), np.random.default_rng(0)
    assert buckets.plan(Geometry((480, 854)).crop(60, 0, 350, 854), rng).size == (480, 832)
    for small in (Geometry((360, 640)), Geometry((480, 854)).crop(0, 0, 200, 854)):
        with pytest.raises(Filtered, match="smallest bucket"):
            buckets.plan(small, rng)
