import io
import json
import pickle

import numpy as np
import pytest
from helpers import meta, rejected, samples, write_frames, write_video
from PIL import Image
from places import REFERENCE

import clipkiln

CASES = json.loads((REFERENCE / "kinetics.json").read_text())["eval"]
ARRAYS = np.load(REFERENCE / "kinetics.npz")


def write_pickle(path, frames, label=7):
    encoded = []
    for frame in frames:
        Image.fromarray(frame).save(buffer := io.BytesIO(), "PNG")
        encoded.append(buffer.getvalue())
    path.write_bytes(pickle.dumps((f"./{path.stem}", label, encoded), protocol=2))


def write_list(folder, text):
    (folder / "videos.list").write_text(text)
    return folder / "videos.list"


@pytest.mark.parametrize("name", sorted({case["input"] for case in CASES}))
def test_reference_tensors_end_to_end(build, tmp_path, name):
    cases = {case["format"]: case for case in CASES if case["input"] == name}
    write_frames(tmp_path / "a clip.mp4", ARRAYS[name], lossless=True)
    write_pickle(tmp_path / "b.pkl", ARRAYS[name])
    case = cases["mp4"]
    build(
        "kinetics",
        mode="valid",
        input=write_list(tmp_path, "a clip.mp4 7\n\nb.pkl\n"),
        output=tmp_path / "ds",
        frames="npy",
        sampling={"num_segments": case["seg_num"], "segment_length": case["seglen"]},
        transform={"short_size": case["short_size"], "size": case["target_size"]},
    )
    data = clipkiln.Dataset(tmp_path / "ds", split="valid")

    assert len(data) == 2
    for item, (array, label) in zip(data, data.collate(list(data)), strict=True):
        case = cases[item["meta"]["source"][-3:]]
        assert (item["meta"]["frame_indices"], label) == (case["indices"], 7)
        np.testing.assert_allclose(array, ARRAYS[case["output"]], atol=1e-5)


def test_videos_start_off_centre_and_pickles_do_not(build, tmp_path):
    write_video(tmp_path / "a.mp4", frames=20)
    write_pickle(tmp_path / "b.pkl", np.zeros((20, 8, 8, 3), np.uint8))
    (tmp_path / "evil.pkl").write_bytes(pickle.dumps(print))
    sampling = {"num_segments": 2, "segment_length": 4}
    manifest = write_list(tmp_path, "a.mp4 1\nb.pkl\n")
    build("kinetics", mode="infer", input=manifest, output=tmp_path / "ds", sampling=sampling)

    found = {
        item["label"]: item["meta"]["frame_indices"] for item in clipkiln.Dataset(tmp_path / "ds")
    }
    assert found == {1: [4, 5, 6, 7, 14, 15, 16, 17], "./b": [3, 4, 5, 6, 13, 14, 15, 16]}


def test_one_video_is_labelled_by_its_path(build, tmp_path):
    build("kinetics", mode="infer", input=write_video(tmp_path / "one.mp4"), output=tmp_path / "ds")
    data = clipkiln.Dataset(tmp_path / "ds")
    ((array, label),) = data.collate([data[0]])
    assert (array.shape, label) == ((8, 3, 224, 224), "one.mp4")


def test_a_pickle_that_names_code_is_refused(build, cli, tmp_path):
    write_video(tmp_path / "a.mp4")
    (tmp_path / "b.pkl").write_bytes(pickle.dumps(print))
    build(
        "kinetics",
        input=write_list(tmp_path, "a.mp4 1\nb.pkl 1\n"),
        output=tmp_path / "ds",
        max_failed=1,
    )
    (row,) = rejected(cli, tmp_path / "ds")
    assert row["reason"] == "unsafe_pickle" and "builtins.print" in row["message"]


def test_training_draws_segments_crops_and_flips(build, tmp_path):
    write_video(tmp_path / "a.mp4", frames=13)
    sampling, transform = {"num_segments": 3, "segment_length": 2}, {"short_size": 42, "size": 40}
    manifest = write_list(tmp_path, "a.mp4 1")
    build(
        "kinetics", input=manifest, output=tmp_path / "ds", sampling=sampling, transform=transform
    )
    (stored,) = samples(tmp_path / "ds").values()
    assert (meta(stored)["frame_indices"], meta(stored)["size"]) == (list(range(13)), [42, 56])

    data, starts, videos = clipkiln.Dataset(tmp_path / "ds"), set(), set()
    for epoch in range(40):
        data.set_epoch(epoch)
        item = data[0]
        assert item["video"].shape == (3, 6, 40, 40) and item["video"].equal(data[0]["video"])
        starts.update(item["meta"]["frame_indices"][::2])
        videos.add(item["video"][0, 0].numpy().tobytes())
    assert starts == {0, 1, 2, 4, 5, 6, 8, 9, 10} and len(videos) > 35


def test_read_transform_adds_to_the_recipes_crops():
    from clipkiln.conf.composition import compose
    from clipkiln.conf.request import from_values

    def names(*steps):
        config = compose(from_values({"recipe": "kinetics", "read.transform": list(steps)}))
        assert compose(from_values(config.resolved)).settings.read == config.settings.read
        return [step["name"] for step in config.settings.read.transform]

    own = ["multi_scale_crop", "random_crop", "random_flip"]
    assert names({"name": "ColorJitter", "hue": 0.1}) == [*own, "ColorJitter"]
    assert names({"name": "random_flip", "p": 0}) == own
