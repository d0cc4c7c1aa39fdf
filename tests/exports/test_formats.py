"""What each format writes. tests/trainers/check.py has the trainers themselves read it."""

import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import helpers
import numpy as np
import pytest
import yaml
from PIL import Image
from trainers.sources import CAPTIONS

import clipkiln
from clipkiln import UsageError

SHAPES = {
    "clip0": (9, 64, 128),
    "clip1": (17, 64, 128),
    "clip2": (25, 64, 128),
    "clip3": (17, 32, 64),
    "clip4": (9, 32, 64),
    "clip5": (17, 96, 64),
    "still": (1, 64, 128),
    "test_1": (9, 64, 128),
}


def source_of(path):
    return Path(path).name.partition("-")[0]


def shapes_in(folder):
    return {SHAPES[source_of(path)] for path in Path(folder).glob("*.txt")}


def options(result):
    words = shlex.split("\n".join(result["usage"]), comments=True)
    return dict(zip(words[::2], words[1::2], strict=True))


def test_videos_are_the_stored_bytes_and_stills_are_pictures(captioned, tmp_path):
    clipkiln.export(captioned, tmp_path, "diffsynth")
    rows = [json.loads(line) for line in (tmp_path / "metadata.jsonl").read_text().splitlines()]
    assert [row["prompt"] for row in rows] == CAPTIONS
    stored = sorted(helpers.by_source(captioned).items())
    for row, (source, sample) in zip(rows, stored, strict=True):
        path = tmp_path / row["video"]
        assert source_of(path) + path.suffix == source
        assert path.with_suffix(".txt").read_text("utf-8") == row["prompt"]
        if source == "still.png":
            np.testing.assert_array_equal(Image.open(path), helpers.pictures(sample)[0])
        else:
            assert path.read_bytes() == sample["mp4"]


def test_diffsynth_is_told_to_cut_and_shrink_nothing(captioned, tmp_path):
    given = options(clipkiln.export(captioned, tmp_path / "a b", "diffsynth"))
    assert (given["--num_frames"], given["--max_pixels"]) == ("25", str(64 * 128))
    assert Path(given["--dataset_metadata_path"]).parent == tmp_path / "a b"


def test_musubi_gets_a_dataset_for_each_size(captioned, tmp_path):
    config = options(clipkiln.export(captioned, tmp_path / 'a "b"', "musubi"))["--dataset_config"]
    datasets = tomllib.loads(Path(config).read_text())["datasets"]
    assert len({one["cache_directory"] for one in datasets}) == len(datasets) == 4
    for one in datasets:
        shapes = shapes_in(one.get("video_directory") or one["image_directory"])
        assert {(width, height) for _, height, width in shapes} == {tuple(one["resolution"])}
        assert one.get("max_frames", 1) == max(shapes)[0]


def test_diffusion_pipe_gets_a_bucket_for_each_shape(captioned, tmp_path):
    usage = clipkiln.export(captioned, tmp_path, "diffusion-pipe")["usage"]
    config = tomllib.loads(Path(tomllib.loads("\n".join(usage))["dataset"]).read_text())
    assert len(config["directory"]) == 4
    for one in config["directory"]:
        ((width, height),) = one["resolutions"]
        assert {(count, height, width) for count in one["frame_buckets"]} == shapes_in(one["path"])


def test_finetrainers_never_sees_two_sizes_of_one_aspect(captioned, tmp_path):
    config = options(clipkiln.export(captioned, tmp_path, "finetrainers"))["--dataset_config"]
    stills, large, small = json.loads(Path(config).read_text())["datasets"]
    assert stills["image_resolution_buckets"] == [[64, 128]]
    assert small["video_resolution_buckets"] == [[9, 32, 64], [17, 32, 64]]
    assert set(map(tuple, large["video_resolution_buckets"])) == shapes_in(large["data_root"])


def test_ltx_gets_a_command_for_each_group_of_sizes(captioned, tmp_path):
    usage = clipkiln.export(captioned, tmp_path, "ltx")["usage"]
    commands = [shlex.split(line) for line in usage if line.startswith("python")]
    assert [words[-1] for words in commands] == [
        "128x64x1;128x64x9;128x64x17;64x96x17;128x64x25",
        "64x32x9;64x32x17",
    ]
    rows = [row for words in commands for row in json.loads(Path(words[2]).read_text())]
    assert sorted(row["caption"] for row in rows) == sorted(CAPTIONS)
    assert all((tmp_path / row["media_path"]).is_file() for row in rows)


@pytest.mark.parametrize(("where", "count"), [(None, 8), ("frames = 17", 3)])
def test_videofolder_loads_every_clip_whatever_its_name(captioned, tmp_path, where, count):
    import datasets

    clipkiln.export(captioned, tmp_path / "out", "folder", where=where)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
        folders = {"data_dir": str(tmp_path / "out"), "cache_dir": str(tmp_path / "cache")}
        rows = datasets.load_dataset("videofolder", **folders)["train"].with_format("arrow")[:]
    found = {source_of(row["video"]["path"]): row["caption"] for row in rows.to_pylist()}
    assert len(found) == count and found.items() <= set(zip(SHAPES, CAPTIONS, strict=True))


def test_mmaction_gets_labelled_videos_encoded_from_pictures(dataset_of, tmp_path):
    result = clipkiln.export(dataset_of("labelled"), tmp_path, "mmaction")
    assert "model.cls_head.num_classes=2" in result["usage"][-1]
    lines = [line.split() for line in (tmp_path / "train.txt").read_text().splitlines()]
    assert [label for _, label in lines] == ["1", "0", "1"]
    stored = helpers.by_source(dataset_of("labelled"))
    for name, _ in lines:
        video = {"mp4": (tmp_path / "videos" / name).read_bytes()}
        assert helpers.shown_ids(video) == helpers.shown_ids(stored[f"{source_of(name)}.mp4"])


def test_mmaction_gets_pooled_features_with_their_segments(dataset_of, tmp_path):
    clipkiln.export(dataset_of("pooled"), tmp_path, "mmaction")
    name, entry = max(json.loads((tmp_path / "train.json").read_text()).items())
    assert entry["duration_second"] == 5
    assert [one["segment"] for one in entry["annotations"]] == [[0.5, 1.25], [1.5, 3.0]]
    (sample,) = (one for one in clipkiln.Dataset(dataset_of("pooled")) if "v_b" in str(one["meta"]))
    table = np.loadtxt(tmp_path / f"features/{name}.csv", np.float32, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(table, sample["features"])


def test_sam2_gets_back_the_files_that_were_read(dataset_of, tmp_path):
    clipkiln.export(dataset_of("masked"), tmp_path, "sam2")
    names = (tmp_path / "valid.txt").read_text().split()
    assert list(map(source_of, names)) == ["bear", "camel"]
    for name in names:
        for original in dataset_of("masked").parent.glob(f"davis/*/{source_of(name)}/*"):
            exported = tmp_path / original.parts[-3] / name / original.name
            np.testing.assert_array_equal(Image.open(exported), Image.open(original))
    assert len(list(tmp_path.glob("*/*/000*"))) == 12


def test_actionformer_puts_each_row_at_its_stored_time(dataset_of, tmp_path):
    clipkiln.export(dataset_of("unpooled"), tmp_path, "actionformer")
    config = yaml.safe_load((tmp_path / "actionformer.yaml").read_text())["dataset"]
    expected = {"feat_stride": 4, "num_frames": 16, "input_dim": 4, "num_classes": 2}
    assert config.items() >= expected.items()
    name, video = max(json.loads(Path(config["json_file"]).read_text())["database"].items())
    assert (video["fps"], video["duration"], video["subset"]) == (pytest.approx(24), 5, "train")
    assert [one["label_id"] for one in video["annotations"]] == [0, 1]
    original = np.load(dataset_of("unpooled").with_name("rgb") / "v_b.npy")
    np.testing.assert_allclose(np.load(f"{config['feat_folder']}/{name}.npy"), original, 1e-6)


@pytest.mark.parametrize(
    ("kind", "format", "remedy"),
    [
        ("labelled", "musubi", r"4n\+1 frames.* has 6 frames .* sampling.num_frames=5"),
        ("labelled", "ltx", r"8n\+1 frames.* sampling.num_frames=9"),
        ("masked", "ltx", r"(?s)8n\+1.*It also .* multiples of 32.* transform.stride=32"),
        ("captioned", "sam2", "needs masks.* recipe=sam2"),
        ("captioned", "mmaction", "needs labels.* columns.label"),
        ("captioned", "actionformer", "needs features.* features.model"),
        ("pooled", "actionformer", "features.length=null"),
        ("pooled", "folder", "needs frames.* frames=mp4"),
    ],
)
def test_an_unsuitable_dataset_is_refused_with_the_setting_to_change(
    dataset_of, tmp_path, kind, format, remedy
):
    with pytest.raises(UsageError, match=remedy):
        clipkiln.export(dataset_of(kind), tmp_path / "out", format)
    assert not (tmp_path / "out").exists()


def test_the_command_copies_without_torch_or_a_codec(captioned, tmp_path):
    words = ["export", captioned, tmp_path, "--format", "musubi", "--where", "frames > 1"]
    command = [sys.executable, "-X", "importtime", "-m", "clipkiln", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"--dataset_config {tmp_path}/dataset.toml" in done.stdout and "7 train" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pyarrow" in imported and not imported & {"torch", "av", "prefect", "hydra"}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"format": "musubi-tuner"}, "Did you mean musubi"),
        ({"split": "trian"}, "Did you mean train"),
        ({"format": "folder", "where": "frames > 99"}, "No sample"),
    ],
)
def test_a_wrong_request_is_refused(captioned, tmp_path, request_, message):
    with pytest.raises(UsageError, match=message):
        clipkiln.export(captioned, tmp_path / "out", **request_)
    assert not (tmp_path / "out").exists()
