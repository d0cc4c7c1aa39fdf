import json

import numpy as np
import pytest
import torch
from helpers import write_frames, write_video
from PIL import Image
from places import REFERENCE

import clipkiln
from clipkiln.text.tokenizer import is_available

CASES = json.loads((REFERENCE / "t2v.json").read_text())["cases"]
ARRAYS = np.load(REFERENCE / "t2v.npz")


def listing(folder, name, entries):
    (folder / f"{name}.json").write_text(json.dumps(entries))
    (folder / f"{name}.txt").write_text(f"{folder},{folder / name}.json")
    return folder / f"{name}.txt"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["output"])
def test_reference_tensors_end_to_end(build, tmp_path, case):
    write_frames(tmp_path / "clip.mp4", ARRAYS["video"], lossless=True)
    entry = {"path": "clip.mp4", "cap": [case["caption"], "unused"], "frame_idx": case["frame_idx"]}
    has_hub = is_available("google-t5/t5-small")
    build(
        "open_sora_plan",
        input=listing(tmp_path, "videos", [entry]),
        output=tmp_path / "ds",
        frames="png",
        sampling={"num_frames": case["num_frames"], "stride": case["sample_rate"]},
        transform__size=case["max_image_size"],
        text__tokenizer="google-t5/t5-small" if has_hub else "bytes",
        text__max_length=case["model_max_length"],
        **{key: case[key] for key in ("ae", "multi_scale", "use_image_num")},
        **{key: value for key, value in case.get("batch", {}).items() if key != "ids_shape"},
    )
    data = clipkiln.Dataset(tmp_path / "ds")
    (item,) = data

    expected = ARRAYS[case["output"]]
    assert item["meta"]["frame_indices"] == case["indices"]
    np.testing.assert_allclose(item["video"], expected, atol=1e-5)
    stills = torch.cat(item["images"], dim=1)
    np.testing.assert_allclose(stills, expected[:, case["still_positions"]], atol=1e-5)
    if "batch" in case:
        batch = data.collate([item])
        np.testing.assert_allclose(batch["video"], ARRAYS["batch_pixels"], atol=1e-5)
        np.testing.assert_array_equal(batch["latent_mask"], ARRAYS["batch_mask"])
        assert list(batch["input_ids"].shape) == case["batch"]["ids_shape"]
    if not has_hub:
        pytest.skip("the pixels match, but the model hub cannot give the tokenizer")
    assert item["input_ids"].tolist() == case["input_ids"]
    assert item["attention_mask"].tolist() == case["cond_mask"]


@pytest.mark.parametrize(("skip_last_window", "starts"), [(False, 5), (True, 4)])
def test_each_epoch_draws_a_window(build, tmp_path, skip_last_window, starts):
    write_video(tmp_path / "clip.mp4", frames=10)
    manifest = listing(tmp_path, "videos", [{"path": "clip.mp4", "cap": "a"}])
    sampling = {"num_frames": 3, "stride": 2, "skip_last_window": skip_last_window}
    build(
        "open_sora_plan",
        input=manifest,
        output=tmp_path / "ds",
        sampling=sampling,
        transform__size=16,
    )
    data, drawn = clipkiln.Dataset(tmp_path / "ds"), set()
    for epoch in range(60):
        data.set_epoch(epoch)
        drawn.add(tuple(data[0]["meta"]["frame_indices"]))
    assert drawn == {(start, start + 2, start + 5) for start in range(starts)}
    assert data.collate([data[0]])["input_ids"].shape == (1, 32)


def test_an_image_manifest_gives_groups_of_stills(build, tmp_path):
    for number in range(3):
        write_video(tmp_path / f"{number}.mp4", frames=5)
    for number in range(5):
        Image.new("RGB", (40, 30), (50 * number,) * 3).save(tmp_path / f"{number}.png")
    inputs = [
        listing(tmp_path, "videos", [{"path": f"{n}.mp4", "cap": "video"} for n in range(3)]),
        listing(tmp_path, "images", [{"path": f"{n}.png", "cap": f"grey {n}"} for n in range(5)]),
    ]
    settings = {"use_image_num": 2, "transform__size": 16, "sampling__num_frames": 5}
    build("open_sora_plan", input=inputs, output=tmp_path / "ds", **settings)
    data = clipkiln.Dataset(tmp_path / "ds")
    batch = data.collate(list(data))

    assert batch["video"].shape == (3, 3, 7, 16, 16) and batch["input_ids"].shape == (3, 3, 32)
    greys = ((batch["video"][:, 0, 5:, 8, 8] + 1) * 127.5 / 50).round().long()
    assert torch.equal(greys, batch["input_ids"][:, 1:, 5] - 3 - ord("0"))  # each has its caption
    assert len(set(greys[:2].flatten().tolist())) == 4 and torch.equal(greys[2], greys[0])
