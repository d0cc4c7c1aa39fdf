import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from clipkiln import transforms as T
from clipkiln.errors import BadInput, UsageError
from clipkiln.geometry import Geometry
from clipkiln.util.specs import create

CLIP = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (3, 3, 36, 64), np.uint8))


def plan(transform, size, seed=0):
    return transform.plan(Geometry(size), np.random.default_rng(seed))


def test_planning_and_masks_need_no_heavy_imports():
    code = """
import sys, numpy, clipkiln.masks, clipkiln.features.merge, clipkiln.text.cleaning
from clipkiln.geometry import Geometry
from clipkiln.util.specs import create
from clipkiln.transforms import TRANSFORMS
for name in TRANSFORMS:
    step = create({"name": name}, TRANSFORMS, "transform")
    step.plan(Geometry((360, 640)), numpy.random.default_rng(0))
clipkiln.text.cleaning.basic("text")
assert not {"torch", "ftfy", "bs4"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_inside_torchvision_draws_follow_torchs_seed():
    pipeline = v2.Compose([T.RandomCrop(8), T.RandomFlip(), v2.ToDtype(torch.float32, scale=True)])

    def run(seed):
        torch.manual_seed(seed)
        return torch.stack([pipeline(CLIP), pipeline(CLIP)])

    assert torch.equal(run(1), run(1))
    assert not torch.equal(run(1), run(2))
    assert not torch.equal(*run(1))


def test_compose_keeps_the_last_sdxl_numbers_past_other_steps():
    inner = T.Compose([T.SdxlCenterCrop(32), T.SdxlCenterCrop([14, 22])])
    pipeline = T.Compose([inner, v2.Resize((10, 10)), T.CenterCrop(6), T.ToFloat()])
    clip, geometry = pickle.loads(pickle.dumps(pipeline)).apply(CLIP)
    assert clip.shape == (3, 3, 6, 6)
    assert geometry.conditioning == (32, 32, 4, 0)
    assert T.Compose([T.Flip()]).apply(CLIP)[1].conditioning is None
    with pytest.raises(TypeError, match="has no plan"):
        plan(pipeline, (36, 64))


@pytest.mark.parametrize("inplace", [False, True])
def test_normalize_is_per_channel_even_with_three_frames(inplace):
    clip = CLIP / 255
    expected = v2.functional.normalize(clip, [0.1, 0.5, 0.9], [1, 2, 3])
    result = T.Normalize([0.1, 0.5, 0.9], [1, 2, 3], inplace)(clip)
    torch.testing.assert_close(result, expected)
    assert torch.equal(clip, result if inplace else CLIP / 255)


def test_quirks_can_be_switched_off():
    assert plan(T.SdxlRandomCrop(16, sdxl_scaled_size=False), (36, 64)).original_size == (36, 64)
    assert plan(T.GroupScale(256, scale_4x3=False), (1280, 720)).size == (455, 256)


def test_a_scaled_side_is_never_one_short():
    for side in range(100, 400):
        assert plan(T.ShortSide(256), (side, side)).size == (256, 256)
        assert plan(T.ScaleHeight(256), (side, 500)).size[0] == 256
        assert plan(T.ScaleWidth(256), (500, side)).size[1] == 256


def test_free_multi_scale_boxes_lie_anywhere_inside_the_frame():
    transform = T.MultiScaleCrop(24, scales=[1], fix_crop=False)
    boxes = [plan(transform, (23, 30), seed).steps[0] for seed in range(100)]
    assert {(box.height, box.width) for box in boxes} == {(23, 24)}
    assert {box.left for box in boxes} == set(range(7))


def test_flips_are_as_likely_as_asked():
    flips = sum(len(plan(T.RandomFlip(0.2), (4, 4), seed).steps) for seed in range(1000))
    assert 160 < flips < 240


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.Crop(2, 0, 2, 2), "top 2, left 0 does not fit"),
        (T.RandomCrop(4), "4x4 crop does not fit in a 3x900"),
        (T.LongSide(64), "would become 0x64"),
        (T.StrideCrop(8), "below the stride of 8"),
    ],
)
def test_frames_too_small_are_bad_input(transform, message):
    with pytest.raises(BadInput, match=message):
        plan(transform, (3, 900))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "resize", "size": 0}, "size is 0"),
        ({"name": "resized_crop", "size": [4, -1]}, r"size is \(4, -1\)"),
        ({"name": "resize", "mode": "linear"}, "linear"),
        ({"name": "long_side", "size": [4, 8]}, "Give one number"),
        ({"name": "scale", "factor": 0}, "factor=0 is not valid"),
        ({"name": "crop", "top": -1}, "top=-1 is not valid"),
        ({"name": "random_flip", "p": 2}, "p=2 is not valid"),
        ({"name": "multi_scale_crop", "scales": [1.5]}, r"scales is \[1.5\]"),
    ],
)
def test_bad_options_are_quoted(spec, message):
    with pytest.raises(UsageError, match=message):
        create(spec, T.TRANSFORMS, "transform")


def test_misuse_names_the_remedy():
    with pytest.raises(ValueError, match="Did you mean bicubic"):
        T.Resize(8, "bicubik")
    with pytest.raises(UsageError, match="Did you mean CausalVAEModel_4x8x8"):
        T.norm(CLIP / 255, "CausalVAEModel_4x8x9")
    with pytest.raises(TypeError, match="Divide by 255"):
        T.norm(CLIP, "CausalVAEModel_4x8x8")
    with pytest.raises(TypeError, match="takes uint8"):
        T.ToFloat()(CLIP / 255)
    with pytest.raises(TypeError, match="ToFloat"):
        T.Normalize(0.5, 0.5)(CLIP)
    with pytest.raises(ValueError, match="mean has 2 values"):
        T.Normalize([0, 0], 1)(CLIP / 255)
    with pytest.raises(ValueError, match="total is 0"):
        T.segment_indices(0, 2, 1, None)


@pytest.mark.parametrize(
    ("frame", "size", "box"),
    [
        ((360, 640), (320, 512), (0, 32, 360, 576)),
        ((640, 360), (320, 512), (208, 0, 225, 360)),
        ((360, 640), (256, 256), (0, 140, 360, 360)),
    ],
)
def test_cover_crops_to_the_aspect_of_its_size(frame, size, box):
    planned = T.Cover(size).plan(Geometry(frame), None)
    assert planned == Geometry(frame).crop(*box).resize(*size)
