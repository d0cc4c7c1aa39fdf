import helpers
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clipkiln
from clipkiln.conf.composition import compose
from clipkiln.errors import Filtered
from clipkiln.geometry import Geometry
from clipkiln.transforms import TRANSFORMS, Buckets
from clipkiln.util.specs import create


def planned(buckets, size):
    return buckets.plan(Geometry(size), np.random.default_rng(0))


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.integers(8, 3000), st.integers(8, 3000), st.sampled_from([8, 16, 32]), st.booleans())
def test_any_frame_is_cropped_without_stretching(height, width, stride, upscale):
    try:
        crop, resize = planned(Buckets(stride=stride, upscale=upscale), (height, width)).steps
    except Filtered:
        assert not upscale and min(height, width) < 176
        return
    assert resize.height % stride == resize.width % stride == 0
    assert upscale or (resize.height <= crop.height and resize.width <= crop.width)
    assert crop.height == height or crop.width == width
    assert abs(crop.width - crop.height * resize.width / resize.height) <= 1
    assert (crop.top, crop.left) == ((height - crop.height) // 2, (width - crop.width) // 2)


@pytest.mark.parametrize(
    ("source", "bucket"),
    [
        ((1080, 1920), (192, 336)),
        ((1920, 1080), (336, 192)),
        ((480, 640), (224, 288)),
        ((255, 255), (192, 192)),
        ((100, 900), (96, 176)),
    ],
)
def test_default_buckets(source, bucket):
    assert planned(Buckets(), source).size == bucket


def test_small_frames_are_upscaled_only_when_asked():
    with pytest.raises(Filtered, match=r"100x100.*128x128.*upscale=true"):
        planned(Buckets(), (100, 100))
    assert planned(Buckets(upscale=True), (100, 100)).size == (128, 128)


def test_frame_counts_round_down():
    assert [Buckets(frame_stride=4).fit_frames(n) for n in (1, 4, 5, 16, 17)] == [1, 1, 5, 13, 17]
    listed = Buckets(frame_stride=8, frames=(9, 25))
    assert [listed.fit_frames(n) for n in (1, 9, 24, 25, 99)] == [1, 9, 9, 25, 25]
    with pytest.raises(Filtered, match="8 frames, and the shortest bucket has 9"):
        listed.fit_frames(8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": ((100, 128),)}, "no multiple of stride 16"),
        ({"frames": (16,), "frame_stride": 4}, "Give 13 or 17"),
        ({"aspects": (0,)}, "aspects is"),
        ({"stride": 0}, "stride is 0"),
        ({"size": 0}, "size is 0"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        Buckets(**options)


# From each model's own repository; docs/buckets.md names the files.
@pytest.mark.parametrize(
    ("recipe", "frames", "fps", "sizes"),
    [
        ("wan", 81, 16, {(1080, 1920): (720, 1280), (960, 540): (832, 480)}),
        (
            "hunyuan_video",
            129,
            24,
            {
                (1080, 1920): (720, 1280),
                (576, 1024): (544, 960),
                (1440, 1080): (1104, 832),
                (768, 1024): (624, 832),
                (1080, 1080): (960, 960),
            },
        ),
        ("cogvideox", 49, 8, {(1080, 1920): (480, 720)}),
        ("ltx_video", 121, 30, {(720, 1280): (704, 1216), (1920, 1080): (1216, 704)}),
    ],
)
def test_recipes_give_the_published_shapes(recipe, frames, fps, sizes):
    config = compose({"recipe": recipe, "input": "clips.csv", "output": "ds"}).settings
    buckets = create(config.transform, TRANSFORMS, "transform")
    assert (buckets.fit_frames(config.sampling["num_frames"]), config.sampling["fps"]) == (
        frames,
        fps,
    )
    assert {source: planned(buckets, source).size for source in sizes} == sizes


def test_a_recipe_at_a_smaller_size_from_build_to_batches(build, cli, tmp_path):
    videos = {"a": (60, (96, 160)), "b": (45, (96, 160)), "c": (20, (96, 160))}
    videos |= {"tall": (45, (112, 64)), "brief": (10, (96, 160)), "tiny": (45, (24, 40))}
    for name, (frames, size) in videos.items():
        helpers.write_video(tmp_path / f"{name}.mp4", frames, size=size, fps=16)
    manifest = helpers.write_csv(tmp_path / "in.csv", [(f"{name}.mp4", name) for name in videos])
    output = tmp_path / "ds"
    build("wan", input=manifest, output=output, transform__size=[80, 144], sampling__num_frames=41)

    loader = clipkiln.Loader(clipkiln.Dataset(output), 4, shuffle=False, num_workers=0)
    assert {tuple(sorted(b["caption"])): b["video"].shape[1:] for b in loader} == {
        ("a", "b"): (41, 3, 80, 144),
        ("c",): (17, 3, 80, 144),
        ("tall",): (41, 3, 96, 48),
    }
    reasons = {row["source"]: row["reason"] for row in helpers.rejected(cli, output)}
    assert reasons == {"brief.mp4": "too_short", "tiny.mp4": "too_small"}
