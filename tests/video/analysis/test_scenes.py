"""Cuts are found at their exact frames, and no clip holds one or a part of a transition."""

import itertools

import numpy as np
import pytest
from footage import UNCUT, real_frames, thumbnails_of
from helpers import meta, pictures, samples, write_csv, write_frames
from PIL import Image
from places import REAL, needs_real

import clipkiln
from clipkiln.errors import Filtered
from clipkiln.sampling.grids import Tile
from clipkiln.sampling.scenes import Scenes
from clipkiln.video.analysis import cuts as detection
from clipkiln.video.timeline import Timeline


def analysed(path):
    with thumbnails_of(path) as thumbnails:
        every = np.arange(len(thumbnails.timeline))
        return detection.find_cuts(thumbnails, every, Scenes.cut_threshold)


def cuts_in(path):
    return np.flatnonzero(analysed(path).cuts).tolist()


def mixed(leaving, entering, kind):
    """The frames of a transition, each of which shows something of both shots or of a blank."""
    count = len(leaving)
    share = np.arange(1, count + 1)[:, None, None, None] / (count + 1)
    if kind == "wipe":
        width = leaving.shape[2]
        share = np.arange(width)[:, None] < share * width
    if kind == "iris":
        y, x = np.mgrid[-1 : 1 : leaving.shape[1] * 1j, -1 : 1 : leaving.shape[2] * 1j]
        share = np.hypot(x, y)[..., None] < share * 1.4
    if kind == "slide":
        width = leaving.shape[2]
        both, lefts = np.concatenate([leaving, entering], axis=2), np.int64(share.ravel() * width)
        return [pair[:, left : left + width].copy() for pair, left in zip(both, lefts, strict=True)]
    if kind in ("black", "white"):
        blank = 255.0 if kind == "white" else 0.0
        shown = np.where(share < 0.5, leaving, entering)
        return list(
            np.uint8(blank + (shown - blank) * np.maximum(0, abs(share - 0.5) * 2.5 - 0.25))
        )
    return list(np.uint8(leaving * (1.0 - share) + entering * share))


def edited(shots, joins, clean):
    """Returns the frames of these shots in a row, and which shot each shows: -1 for a mix."""
    frames, shown, rest = [], [], shots[0]
    for number, (following, (kind, count)) in enumerate(zip(shots[1:], joins, strict=True)):
        frames += [*rest[:clean], *mixed(rest[clean:][:count], following[:count], kind)]
        shown += [number] * clean + [-1] * count
        rest = following[count:]
    return [*frames, *rest[:clean]], np.array(shown + [len(joins)] * clean)


def check_scenes(path, shown):
    scenes = analysed(path).scenes()
    assert [set(shown[scene]) for scene in scenes] == [{n} for n in range(shown.max() + 1)]
    assert sum(map(len, scenes)) >= 0.75 * np.sum(shown >= 0)


def clips_of(sampler, frames, cuts):
    timeline = Timeline(
        np.arange(frames) / 24, frames / 24, np.ones(frames, bool), (48, 80), 24,
        cuts=np.isin(np.arange(frames), cuts),
    )  # fmt: skip
    return [clip.tolist() for clip in sampler.sample(timeline, np.random.default_rng(0))]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"num_frames": 4}, [[0, 1, 2, 3], [7, 8, 9, 10], [11, 12, 13, 14]]),
        ({"num_frames": 3, "stride": 2}, [[0, 2, 4], [7, 9, 11]]),
        ({"num_frames": 2, "fps": 8}, [[0, 3], [7, 10]]),
        (
            {"num_frames": 6, "short": "pad"},
            [[0, 1, 2, 3, 4, 4], [5, 6, 6, 6, 6, 6], [*range(7, 13)]],
        ),
        ({"num_frames": 99, "short": "keep"}, [[*range(5)], [5, 6], [*range(7, 16)]]),
    ],
)
def test_clips_start_anew_in_each_scene(options, expected):
    assert clips_of(Scenes(**options), 16, [5, 7]) == expected


def test_scenes_that_are_all_too_short_are_named_as_the_cause():
    with pytest.raises(Filtered, match="longest scene, it has 9 frames"):
        clips_of(Scenes(num_frames=10), 16, [5, 7])


def test_max_clips_are_spread_over_all_scenes():
    assert clips_of(Tile(num_frames=2, max_clips=3), 18, []) == [[2, 3], [8, 9], [14, 15]]
    assert clips_of(Scenes(num_frames=2, max_clips=2), 14, [5, 9]) == [[2, 3], [9, 10]]
    assert clips_of(Tile(num_frames=2, max_clips=3), 5, []) == [[0, 1], [2, 3]]


@pytest.mark.parametrize("kind", ["dissolve", "black", "white"])
@pytest.mark.parametrize("bars", [False, True])
def test_transitions_are_left_out(shot, tmp_path, kind, bars):
    shots = [np.array(shot(seed, 70, speed=0.1)) for seed in (1, 2, 3)]
    frames, shown = edited(shots, [(kind, 10), (kind, 24)], clean=30)
    frames = np.pad(frames, [(0, 0), (8, 8), (0, 0), (0, 0)]) if bars else frames
    check_scenes(write_frames(tmp_path / "v.mp4", frames), shown)


@pytest.mark.parametrize("kind", ["wipe", "iris", "slide"])
def test_wipes_and_slides_are_left_out(shot, tmp_path, kind):
    frames, _ = edited([np.array(shot(seed, 50, speed=0.1)) for seed in (1, 2)], [(kind, 16)], 30)
    first, second = analysed(write_frames(tmp_path / "v.mp4", frames)).scenes()
    assert 20 < first[-1] <= 31 and 45 <= second[0] < 56


LOOKS = {
    "dark": lambda frames: frames // 6,
    "pale": lambda frames: frames // 6 + 200,
    "framed": lambda frames: np.pad(
        frames, [(0, 0), (20, 20), (40, 40), (0, 0)], constant_values=90
    ),
}


@pytest.mark.parametrize("look", LOOKS)
def test_cuts_and_dissolves_are_found_at_any_contrast_and_framing(shot, tmp_path, look):
    shots = [np.array(shot(seed, 40, speed=0.1)) for seed in (1, 2, 3)]
    frames, shown = edited(shots, [("dissolve", 0), ("dissolve", 10)], clean=25)
    check_scenes(write_frames(tmp_path / "v.mp4", LOOKS[look](np.array(frames))), shown)


def test_a_subtitle_in_the_dark_is_no_cut(shot, tmp_path):
    frames = np.array(shot(1, 24, speed=0.1)) // 6
    frames[12:, 38:43, 10:70] = 255
    assert cuts_in(write_frames(tmp_path / "v.mp4", frames)) == []


@pytest.mark.parametrize("hold", [2, 3, 5])
def test_animation_is_cut_at_its_cuts_and_not_at_each_drawing(shot, tmp_path, hold):
    drawings = np.array(shot(1, 9, speed=4) + shot(2, 9, speed=4))
    assert cuts_in(write_frames(tmp_path / "v.mp4", drawings.repeat(hold, axis=0))) == [9 * hold]


@pytest.mark.parametrize("pixels_a_frame", [1, 3, 6])
def test_a_pan_from_a_busy_part_to_a_blank_one_is_one_scene(tmp_path, pixels_a_frame):
    cells = np.random.default_rng(0).uniform(-90, 90, (4, 20, 3))
    cells = 128 + cells * np.repeat([1, 0.05, 1, 0.05], 5)[:, None]
    wide = np.asarray(Image.fromarray(np.uint8(cells)).resize((400, 48), Image.BICUBIC))
    frames = [wide[:, left : left + 80].copy() for left in range(0, 200, pixels_a_frame)]
    assert cuts_in(write_frames(tmp_path / "v.mp4", frames)) == []


@needs_real
def test_transitions_between_real_clips_are_left_out(tmp_path, monkeypatch):
    joins = [("dissolve", 15), ("black", 30), ("dissolve", 8), ("white", 16), ("dissolve", 30)]
    joins += [("dissolve", 0), ("black", 12)]
    frames, shown = edited([real_frames(name) for name in UNCUT], joins, clean=45)
    monkeypatch.setattr(detection, "BLOCK_FRAMES", 125)  # a block ends within the first fade
    check_scenes(write_frames(tmp_path / "v.mp4", frames), shown)


@needs_real
def test_a_real_dissolve_in_the_dark_is_left_out():
    first, second, _ = analysed(REAL / "videos" / "nasa_13013.mp4").scenes()
    # The pictures are mixed from about 5.0 s to 6.0 s.
    assert 4.5 * 30 < first[-1] < 5.1 * 30 and 5.9 * 30 < second[0] < 6.5 * 30


def test_fades_at_the_ends_are_left_out(shot, tmp_path):
    light = np.interp(np.arange(70), [5, 20, 50, 62], [0, 1, 1, 0])[:, None, None, None]
    frames = np.uint8(shot(1, 70, speed=0.2) * light)
    check_scenes(write_frames(tmp_path / "v.mp4", frames), np.where(light.ravel() < 1, -1, 0))
    with pytest.raises(Filtered, match="all of it is a dissolve or a fade"):
        list(Scenes().sample(analysed(write_frames(tmp_path / "in.mp4", frames[:20])), None))


@pytest.mark.parametrize("name", ["generated", pytest.param(UNCUT[4], marks=needs_real)])
def test_flashes_and_dimmed_light_split_nothing(shot, tmp_path, name):
    frames = np.array(shot(1, 100, speed=0.5)) if name == "generated" else real_frames(name)[:100]
    flash = np.zeros(100)
    flash[10], flash[25:27], flash[40:44] = 1, 0.5, (1, 0.6, 0.3, 0.15)
    light = np.interp(np.arange(100), [60, 80], [1, 0.6])
    frames = (frames.T + (255 - frames.T) * flash) * light
    assert cuts_in(write_frames(tmp_path / "v.mp4", np.uint8(frames.T).copy())) == []


def test_a_frame_of_another_shot_is_no_flash(shot, tmp_path):
    frames = list(np.uint8(np.array(shot(1, 21)) * 0.8))
    frames[10] = shot(2, 1)[0]
    assert cuts_in(write_frames(tmp_path / "v.mp4", frames)) == [10, 11]


def test_one_frame_shots_are_cut_and_fast_pans_are_not(shot, tmp_path):
    frames = shot(1, 1) + shot(2, 14, speed=5) + shot(3, 1) + shot(4, 12) + shot(5, 1)
    assert cuts_in(write_frames(tmp_path / "v.mp4", frames)) == [1, 15, 16, 28]


@needs_real
def test_real_clips_joined_at_known_frames(tmp_path):
    lengths = [23, 9, 31, 2, 17, 26, 12, 20]
    shots = [real_frames(name)[:length] for name, length in zip(UNCUT, lengths, strict=True)]
    frames = np.concatenate(shots)
    joined = write_frames(tmp_path / "joined.mp4", frames, gop=50)
    assert cuts_in(joined) == list(itertools.accumulate(lengths))[:-1]


@needs_real
@pytest.mark.parametrize("name", UNCUT)
def test_uncut_real_clips_raise_no_alarm(name):
    assert cuts_in(REAL / "videos" / name) == []


def test_built_clips_hold_exactly_their_frames(build, shot, tmp_path):
    frames = shot(1, 11) + shot(2, 3) + shot(3, 9)
    write_frames(tmp_path / "v.mp4", frames, lossless=True)
    rows = [("v.mp4", "whole", ""), ("v.mp4", "late", 0.25)]
    settings = {
        "input": write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "start")),
        "sampling": "scenes", "sampling__num_frames": 4, "transform": "none", "frames": "npy",
    }  # fmt: skip
    result = build(output=tmp_path / "ds", **settings)
    found = samples(tmp_path / "ds").values()
    starts = sorted((meta(one)["caption"], meta(one)["frame_indices"][0]) for one in found)
    assert starts == [("late", n) for n in (6, 14, 18)] + [("whole", n) for n in (0, 4, 14, 18)]
    for one in found:
        assert np.array_equal(pictures(one), [frames[i] for i in meta(one)["frame_indices"]])
    assert (
        result["decoded_frames"] == 23 + 4
    )  # only the late record's first clip is not the other's

    build(output=tmp_path / "ds", sampling__max_clips=1, **settings)
    assert [meta(one)["frame_indices"][0] for one in samples(tmp_path / "ds").values()] == [14, 14]

    build(output=tmp_path / "ds", sampling__max_clips=None, sample_on_read=True, **settings)
    data = clipkiln.Dataset(tmp_path / "ds")
    assert len(data) == 4
    for epoch in range(4):
        data.set_epoch(epoch)
        for item in data:
            assert len(set(np.digitize(item["meta"]["frame_indices"], [11, 14]))) == 1
