"""Every case that the published pipelines' own code produced."""

import json

import numpy as np
import pytest
import torch
from places import REFERENCE

from clipkiln import geometry as steps
from clipkiln import transforms as T
from clipkiln.errors import BadInput
from clipkiln.geometry import Geometry
from clipkiln.util.specs import create

RENAMED = {
    "sdxl_center": "sdxl",
    "hflip": "flip",
    "scale_short_side": "short_side",
    "osp_long_side_stride": "long_side",
    "kinetics_scale": "group_scale",
}


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def arrays(name):
    with np.load(REFERENCE / f"{name}.npz") as stored:
        return dict(stored)


class Draws:
    """A generator that replays recorded draws, and notes how many choices each one had."""

    def __init__(self, values):
        self.values, self.choices = list(values), []

    def integers(self, stop, size=None):
        if size is not None:
            return np.array([self.integers(stop) for _ in range(size)])
        self.choices.append(stop)
        value = self.values[len(self.choices) - 1] if len(self.choices) <= len(self.values) else 0
        assert 0 <= value < stop
        return value


def every_outcome(function, prefix=()):
    draws = Draws(prefix)
    result = function(draws)
    if len(draws.choices) == len(prefix):
        return [result]
    branches = range(draws.choices[len(prefix)])
    return [found for value in branches for found in every_outcome(function, (*prefix, value))]


def every_plan(transform, size):
    return every_outcome(lambda rng: transform.plan(Geometry(tuple(size)), rng))


def make(op, **params):
    if op.startswith("osp_"):
        params["mode"] = "open_sora"
    name = RENAMED.get(op, op.removeprefix("osp_"))
    return create({"name": name, **params}, T.TRANSFORMS, "transform")


def reported(geometry):
    return list(geometry.conditioning or geometry.crop_top_left)


PIXELS = arrays("transforms")
KINETICS, KINETICS_PIXELS = reference("kinetics"), arrays("kinetics")
OUTCOMES = reference("random_outcomes")


def clip_named(name):
    if not name.startswith("pattern"):
        return torch.from_numpy(PIXELS[name])
    c, y, x = np.indices((3, *map(int, name.removeprefix("pattern_").split("x"))))
    return torch.from_numpy((x + 2 * y + 40 * c + 31 * ((x // 7 + y // 5) % 3)) % 256).byte()[None]


@pytest.mark.parametrize("case", reference("transforms")["cases"], ids=lambda case: case["op"])
def test_pixels(case):
    op, params, clip = case["op"], dict(case["params"]), clip_named(case["input"])
    if op == "adm_center_crop":
        image = make(op, **params)(clip.permute(2, 0, 1)[None])[0].permute(1, 2, 0)
        np.testing.assert_array_equal(image.numpy(), PIXELS[case["output"]], strict=True)
        return
    draws = case.get("extra", [])[2:]
    if op == "shift_crop_resize":
        draws = [params.pop("top"), params.pop("left")]
    if op in ("to_float", "normalize"):
        after = [T.Normalize(**params)] if params else []
    else:
        after = [make(op, **params)]
    transform = T.Compose([T.ToFloat(), *after])
    if "error" in case:
        with pytest.raises(BadInput, match="does not fit"):
            transform(clip)
        return
    result, geometry = transform.apply(clip, Draws(draws))
    tolerance = 1e-4 if op == "internvideo" else 1e-5
    torch.testing.assert_close(
        result, torch.from_numpy(PIXELS[case["output"]]), atol=tolerance, rtol=0
    )
    if "extra" in case:
        assert reported(geometry) == case["extra"]


@pytest.mark.parametrize("case", reference("geometry")["cases"], ids=lambda case: case["op"])
def test_geometry(case):
    params = {"stride": case["stride"], "skip_low_resolution": True} if "stride" in case else {}
    transform = make(case["op"], size=case["size"], **params)
    start, draws = Geometry(tuple(case["hw"])), Draws([])
    if "original_bug" in case:
        assert transform.plan(start, draws).size == tuple(case["size"])
    elif "error" in case:
        with pytest.raises(BadInput, match="does not fit"):
            transform.plan(start, draws)
    elif case["op"] == "kinetics_scale":
        assert list(transform.plan(start, draws).size) == case["resized"]
    elif case["op"] == "sdxl_random":
        plan = transform.plan(start, draws)
        assert [plan.steps[0].height, plan.steps[0].width] == case["resized"]
        assert list(plan.original_size) == case["reported_size"]
        assert draws.choices == [case["max_top"] + 1, case["max_left"] + 1]
    else:
        plan = transform.plan(start, draws)
        assert case["steps"] == [
            ["crop", *vars(step).values()]
            if isinstance(step, steps.CropStep)
            else ["resize", step.height, step.width]
            for step in plan.steps
        ]
        if "extra" in case:
            assert reported(plan) == case["extra"]


@pytest.mark.parametrize("case", OUTCOMES["temporal_crop"])
def test_temporal_windows(case):
    total, length = case["total"], case["size"]
    published = [tuple(window) for window in case["windows"]]
    last = [(total - length, total)] if total > length else []
    assert every_outcome(lambda rng: T.temporal_crop(total, length, rng, True)) == published
    assert every_outcome(lambda rng: T.temporal_crop(total, length, rng)) == published + last


@pytest.mark.parametrize("op", ["random_crop", "shift_crop", "sdxl_random"])
def test_random_offsets(op):
    for case in OUTCOMES[op]:
        transform = make(op, **({"size": case["size"]} if "size" in case else {}))
        found = [reported(plan) for plan in every_plan(transform, case["hw"])]
        assert sorted(found) == sorted(case.get("top_left") or case["outcomes"])


@pytest.mark.parametrize("case", OUTCOMES["multi_scale_crop"])
def test_multi_scale_boxes_with_their_duplicates(case):
    transform = T.MultiScaleCrop(case["size"], more_fix_crop=case["more_fix_crop"])
    boxes = [plan.steps[0] for plan in every_plan(transform, case["hw"])]
    assert sorted([b.left, b.top, b.width, b.height] for b in boxes) == sorted(case["boxes"])


def test_segments_in_evaluation():
    for case in reference("tsn_indices")["eval"]:
        shape = case["length"], case["seg_num"], case["seglen"]
        assert T.segment_indices(*shape, None) == case["pkl"]
        assert T.segment_indices(*shape, None, mp4_offset=True) == case["mp4"]


def test_segments_in_training():
    rng = np.random.default_rng(0)
    for case in reference("tsn_indices")["train"]:
        total, count, length = case["length"], case["seg_num"], case["seglen"]
        draws = 40 * max(map(len, case["starts"]))
        runs = np.array([T.segment_indices(total, count, length, rng) for _ in range(draws)])
        runs = runs.reshape(-1, count, length)
        assert [sorted(set(starts)) for starts in runs[..., 0].T.tolist()] == case["starts"]
        assert (runs == (runs[..., :1] + np.arange(length)) % total).all()


@pytest.mark.parametrize("case", reference("t2v")["spread"])
def test_frame_spread(case):
    assert T.frame_spread(case["begin"], case["end"], case["num_frames"]) == case["indices"]


def test_autoencoder_ranges():
    data = reference("ae_norm")
    assert set(T.AUTOENCODERS) == {case["name"] for case in data["cases"]}
    for case in data["cases"]:
        for array in (np.array, torch.tensor):
            normed = T.norm(array(data["x"]), case["name"])
            restored = T.denorm(array(data["y"]), case["name"])
            np.testing.assert_allclose(normed.tolist(), case["norm_x"], atol=1e-6, rtol=0)
            np.testing.assert_allclose(restored.tolist(), case["denorm_y"], atol=1e-6, rtol=0)


def check_kinetics(case, indices, spatial):
    clip = torch.from_numpy(KINETICS_PIXELS[case["input"]][indices]).permute(0, 3, 1, 2)
    values = [T.ToFloat(), T.Normalize(KINETICS["mean"], KINETICS["std"])]
    result = T.Compose([T.GroupScale(case["short_size"]), *spatial, *values])(clip)
    expected = KINETICS_PIXELS[case["output"]]
    np.testing.assert_allclose(result.numpy().reshape(expected.shape), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("case", KINETICS["eval"])
def test_kinetics_evaluation(case):
    shape = len(KINETICS_PIXELS[case["input"]]), case["seg_num"], case["seglen"]
    indices = T.segment_indices(*shape, None, mp4_offset=case["format"] == "mp4")
    assert indices == case["indices"]
    check_kinetics(case, indices, [T.CenterCrop(case["target_size"])])


@pytest.mark.parametrize("case", KINETICS["train"])
def test_kinetics_training(case):
    first, second = (
        T.Crop(top, left, height, width)
        for left, top, width, height in (case["multi_scale_box"], case["crop_box"])
    )
    resize = T.Resize(case["short_size"], T.MultiScaleCrop.mode)
    check_kinetics(case, [case["frame"]], [first, resize, second, T.RandomFlip(case["flip"])])
