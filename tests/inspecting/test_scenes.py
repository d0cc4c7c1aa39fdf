"""Cuts are found at their exact frames, and no clip crosses one."""

import itertools
import tempfile

import av
import numpy as np
import pytest
from helpers import meta, pictures, samples, write_csv, write_frames
from places import REAL, needs_real

import clipkiln
from clipkiln.errors import Filtered
from clipkiln.sampling import Scenes
from clipkiln.video.analysis.measures import find_cuts
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.opening import open_source
from clipkiln.video.timeline import Timeline

UNCUT = [
    "01_dog.mp4", "02_cups.mp4", "03_blocks.mp4", "04_coffee.mp4", "flipping_a_pancake.mkv",
    "test.avi", "test.mp4", "v_GGSY1Qvo990.mp4",
]  # fmt: skip


def cuts_in(path):
    with open_source(str(path)) as source, tempfile.NamedTemporaryFile() as file:
        thumbnails = Thumbnails(source, file.name, lambda: None)
        cuts = find_cuts(thumbnails, np.arange(len(source.timeline)), Scenes().cut_threshold)
        thumbnails.close()
    return np.flatnonzero(cuts).tolist()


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


def test_one_frame_shots_are_cut_and_fast_pans_are_not(shot, tmp_path):
    frames = shot(1, 1) + shot(2, 14, speed=5) + shot(3, 1) + shot(4, 12) + shot(5, 1)
    assert cuts_in(write_frames(tmp_path / "v.mp4", frames)) == [1, 15, 16, 28]


@needs_real
def test_real_clips_joined_at_known_frames(tmp_path):
    lengths = [23, 9, 31, 2, 17, 26, 12, 20]
    frames = []
    for name, length in zip(UNCUT, lengths, strict=True):
        with av.open(str(REAL / "videos" / name)) as container:
            for frame in itertools.islice(container.decode(video=0), length):
                frames.append(frame.to_ndarray(width=160, height=96, format="rgb24"))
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
    assert result["decoded_frames"] == 23 + 18  # all once for analysis, then those of the clips

    build(output=tmp_path / "ds", sample_on_read=True, **settings)
    data = clipkiln.Dataset(tmp_path / "ds")
    assert len(data) == 4
    for epoch in range(4):
        data.set_epoch(epoch)
        for item in data:
            assert len(set(np.digitize(item["meta"]["frame_indices"], [11, 14]))) == 1
