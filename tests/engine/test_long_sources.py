"""Workers share a long source, and the result is what one worker alone would give."""

import functools
import json
import os

import av
import framecode
import pytest
from helpers import meta, rejected, samples, shards, shown_ids, write_csv

FRAMES, CLIP = 1700, 50
TILES = {"sampling": {"name": "tile", "num_frames": CLIP}, "transform": "none"}


@functools.cache
def picture(number):
    return framecode.draw(number, 80, 48)


def write_long(path, codec="libx264", x264="keyint=70"):
    with av.open(str(path), "w") as container:
        options = {"crf": "14", "preset": "veryfast", "x264-params": x264}
        stream = container.add_stream(codec, 24, options if codec == "libx264" else {"b": "2M"})
        stream.height, stream.width = 48, 80
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(picture(number % 1000), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return write_csv(path.with_suffix(".csv"), [(path.name, "a film")])


def meeting(folder, then="nothing"):
    (folder / "met").mkdir()
    return [{"_target_": "plugins.Meeting", "folder": str(folder / "met"), "then": then}]


def assert_exact(dataset):
    found = sorted(samples(dataset).values(), key=lambda one: meta(one)["frame_indices"])
    assert [i for one in found for i in shown_ids(one)] == [n % 1000 for n in range(FRAMES)]
    return found


def test_two_workers_decode_one_source(build, tmp_path):
    manifest = write_long(tmp_path / "film.mp4")
    settings = {"fields": meeting(tmp_path), "workers": 2, **TILES}
    result = build(input=manifest, output=tmp_path / "ds", **settings)

    found = assert_exact(tmp_path / "ds")
    assert result["decoded_frames"] == FRAMES
    assert len({json.loads(one["process.json"]) for one in found}) == 2


@pytest.mark.parametrize(
    ("name", "options", "engine"),
    [
        ("open_gop.mkv", {"x264": "keyint=70:open-gop=1:scenecut=0:b-adapt=0"}, "ffmpeg"),
        ("no_clean_start.mp4", {"x264": "keyint=70:intra-refresh=1"}, "ffmpeg"),
        ("untimed.avi", {"codec": "mpeg4"}, "ffmpeg"),
        ("relayed.mp4", {}, "torch"),
    ],
)
def test_sharing_changes_no_byte(build, tmp_path, name, options, engine):
    manifest = write_long(tmp_path / name, **options)
    for workers in (1, 3):
        output = tmp_path / f"ds{workers}"
        build(input=manifest, output=output, workers=workers, engine=engine, **TILES)

    assert_exact(tmp_path / "ds3")
    assert shards(tmp_path / "ds1") == shards(tmp_path / "ds3")


@pytest.mark.parametrize("dying", ["crash_early", "crash_late"])
def test_a_crash_in_either_worker_costs_that_source_alone(build, cli, tmp_path, dying):
    write_long(tmp_path / "film.mp4")
    os.link(tmp_path / "film.mp4", tmp_path / "sound.mp4")
    manifest = write_csv(tmp_path / "clips.csv", [("film.mp4", "x"), ("sound.mp4", "y")])
    settings = {"fields": meeting(tmp_path, dying), "workers": 4, "max_failed": 0.5, **TILES}
    build(input=manifest, output=tmp_path / "ds", **settings)

    assert [(r["source"], r["reason"]) for r in rejected(cli, tmp_path / "ds")] == [
        ("film.mp4", "crashed")
    ]
    assert_exact(tmp_path / "ds")
