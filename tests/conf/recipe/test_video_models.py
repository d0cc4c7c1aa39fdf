"""The recipes of video models: their published shapes, and their buckets for other footage."""

import math

import numpy as np
import pytest

from clipkiln.conf.composition import compose
from clipkiln.errors import UsageError
from clipkiln.exports.models import known_models
from clipkiln.geometry import Geometry
from clipkiln.transforms import TRANSFORMS
from clipkiln.util.specs import create


def settings_of(recipe, **changes):
    return compose({"recipe": recipe, "input": "clips.csv", "output": "ds", **changes}).settings


def buckets_of(recipe, **changes):
    return create(settings_of(recipe, **changes).transform, TRANSFORMS, "transform")


def size_of(buckets, source):
    return buckets.plan(Geometry(source), np.random.default_rng(0)).size


# From the files that docs/buckets.md names.
@pytest.mark.parametrize(
    ("recipe", "frames", "size", "sound"),
    [
        ("wan22_5b", 121, (704, 1280), None),
        ("ltx2", 121, (704, 1280), 48000),
        ("hunyuan_video15", 121, (720, 1280), None),
        ("minimax_h3", 124, (768, 1344), 32000),
    ],
)
def test_published_shapes(recipe, frames, size, sound):
    settings, buckets = settings_of(recipe), buckets_of(recipe)
    assert (buckets.fit_frames(999), settings.sampling["fps"]) == (frames, 24)
    assert size_of(buckets, (1080, 1920)) == size
    assert (settings.audio.rate if settings.audio.store else None) == sound


def test_frame_counts_with_another_remainder():
    any_count = buckets_of("minimax_h3", transform={"frames": []})
    assert [any_count.fit_frames(count) for count in (1, 5, 21, 22, 60)] == [1, 5, 5, 22, 56]
    with pytest.raises(UsageError, match=r"17n\+5. Give 90 or 107"):
        buckets_of("minimax_h3", sampling={"num_frames": 97})
    assert "frame_offset" not in settings_of("wan").transform  # it would change fingerprints


@pytest.mark.parametrize("recipe", sorted(known_models().keys() - {"cogvideox"}))
def test_ordinary_footage_keeps_its_picture(recipe):
    buckets = buckets_of(recipe)
    for source in [(360, 640), (640, 360), (480, 640), (360, 480), (720, 720), (800, 1920)]:
        height, width = size_of(buckets, source)
        assert abs(math.log(width / height * source[0] / source[1])) < 0.07, source
        assert height * width > 0.5 * min(math.prod(source), 720 * 1280), source


@pytest.mark.parametrize("recipe", known_models())
@pytest.mark.parametrize("size", [None, [320, 544], [256, 448]])
def test_a_large_video_of_any_aspect_gets_a_large_bucket(recipe, size):
    buckets = buckets_of(recipe, transform={"size": size} if size else {})
    areas = [math.prod(size_of(buckets, (2000, width))) for width in range(800, 6000, 40)]
    assert min(areas) > 0.45 * max(areas)


def test_clips_of_the_first_buckets_stay_in_them():
    buckets = buckets_of("wan")
    for source in [(480, 854), (540, 960), (576, 1024), (700, 1280)]:
        assert size_of(buckets, source) == (480, 832)
    for source in [(720, 1280), (1200, 1920), (1040, 1920), (2160, 4096)]:
        assert size_of(buckets, source) == (720, 1280)
