"""Each filter's reason, what changing a threshold costs, and black borders."""

import numpy as np
import pytest
from helpers import by_source, index, meta, pictures, rejected, samples, write_csv, write_frames

import clipkiln

SMALL = {"transform__size": 32, "sampling__num_frames": 4}


def test_each_filter_counts_its_own_reason(build, cli, shot, tmp_path):
    videos = {
        "good": shot(1),
        "duration": shot(2, 5),
        "resolution": shot(3, size=(24, 40)),
        "aspect": shot(4, size=(80, 48)),
        "fps": shot(5),
        "brightness": [frame // 30 for frame in shot(6)],
        "motion": shot(7, speed=0),
    }
    for name, frames in videos.items():
        write_frames(tmp_path / f"{name}.mp4", frames, fps=10 if name == "fps" else 24)
    # These two do not exist, which the cheapest filters never find out.
    rows = [("caption_length.mp4", "x", 9), ("score.mp4", "a caption", 1)]
    rows += [(f"{name}.mp4", "a caption", 9) for name in videos]
    least = {
        "caption_length": 3, "columns__score": 5, "duration": 0.4, "resolution": 40, "aspect": 1,
        "fps": 20, "brightness": 16, "motion": 0.1,
    }  # fmt: skip
    build(
        input=write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "score")),
        output=tmp_path / "ds",
        **SMALL | {f"filter__{key}__min": value for key, value in least.items()},
    )
    assert list(by_source(tmp_path / "ds")) == ["good.mp4"]
    found = {
        one["source"]: (one["status"], one["reason"]) for one in rejected(cli, tmp_path / "ds")
    }
    assert found == {row[0]: ("filtered", row[0][:-4]) for row in rows if row[0] != "good.mp4"}


def test_tightening_decodes_nothing_and_loosening_ends_as_a_fresh_build(build, cli, tmp_path):
    def grey(*levels):
        return [np.full((48, 80, 3), level, np.uint8) for level in levels for _ in range(4)]

    write_frames(tmp_path / "mixed.mp4", grey(60, 200), lossless=True)
    write_frames(tmp_path / "dim.mp4", grey(99), lossless=True)
    write_frames(tmp_path / "bright.mp4", grey(101), lossless=True)
    write_frames(tmp_path / "flicker.mp4", grey(0, 250)[2:6], lossless=True)  # scenes too short
    write_frames(tmp_path / "small.mp4", [frame[:8, :8] for frame in grey(200)])  # fails to crop
    ds = tmp_path / "ds"
    settings = SMALL | {"input": tmp_path, "sampling": "scenes", "transform": "center_crop"}
    settings |= {"shard__max_samples": 1, "max_failed": 1}
    settings["input"] = write_csv(
        tmp_path / "clips.csv", [(p.name, "x") for p in tmp_path.glob("*.mp4")]
    )
    assert build(output=ds, filter__brightness__min=10, **settings)["samples"] == 4
    loose = samples(ds)

    status, out, _ = cli("build", f"output={ds}", "filter.brightness.min=100")
    assert status == 0 and "decoded  0 frames" in out and "0 written, 2 reused" in out
    assert "1 clip filtered from records that keep others: brightness" in out
    kept = {(meta(s)["source"], meta(s)["frame_indices"][0]) for s in samples(ds).values()}
    assert kept == {("mixed.mp4", 4), ("bright.mp4", 0)}
    assert index(ds)["records"] == {"built": 2, "filtered": 2, "failed": 1}

    build(output=ds, filter__brightness__min=10, **settings)
    assert samples(ds) == loose


def test_borders_are_removed_and_dark_pictures_are_left(build, shot, tmp_path):
    inner = shot(1, 4)
    bars = {"letterbox": ((9, 7), (0, 0)), "both": ((4, 4), (13, 11)), "none": ((0, 0), (0, 0))}
    for name, bar in bars.items():
        frames = [np.pad(frame, (*bar, (0, 0))) for frame in inner]
        write_frames(tmp_path / "in" / f"{name}.mp4", frames, lossless=True)
    night = np.zeros((48, 80, 3), np.uint8)
    night[20:24, 30:34] = 255
    write_frames(tmp_path / "in" / "night.mp4", [night] * 4)
    large = [np.pad(frame, ((90, 90), (0, 0), (0, 0))) for frame in shot(2, 4, size=(540, 1280))]
    write_frames(tmp_path / "in" / "large.mp4", large)
    build(
        input=tmp_path / "in", output=tmp_path / "ds", transform="remove_borders", frames="npy",
        sampling__num_frames=4,
    )  # fmt: skip
    found = by_source(tmp_path / "ds")
    for name in bars:
        assert np.array_equal(pictures(found[f"{name}.mp4"]), inner)
    assert meta(found["night.mp4"])["size"] == [48, 80]
    (height, width), (top, _) = (meta(found["large.mp4"])[k] for k in ("size", "crop_top_left"))
    assert width == 1280 and 90 <= top <= 93 and 627 <= top + height <= 630


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transform": ["flip", "remove_borders"]}, "must be the first step"),
        ({"read__transform": [{"name": "remove_borders"}]}, "must be the first step"),
        ({"filter__motion": {"min": 2, "max": 1}}, r"filter\.motion.*min=2 is above max=1"),
        ({"filter__duplicates": "simlar"}, "Did you mean similar"),
    ],
)
def test_settings_that_cannot_work_are_refused(build, tmp_path, settings, message):
    with pytest.raises(clipkiln.UsageError, match=message):
        build(input=tmp_path, output=tmp_path / "ds", **settings)
