import json

import numpy as np
import pytest
from helpers import by_source, rejected, write_frames
from PIL import Image
from places import REAL, REFERENCE, needs_real
from pycocotools import mask as coco

import clipkiln

VOS = json.loads((REFERENCE / "vos_sampling.json").read_text())
LABELS = np.array(VOS["labels"], np.uint8)


def save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def davis(folder, name, labels):
    """Each frame is white on its objects."""
    for number, frame in enumerate(labels):
        white = np.repeat((frame > 0)[..., None], 3, axis=2).astype(np.uint8) * 255
        save(white, folder / "JPEGImages" / name / f"{number:05}.jpg")
        save(frame, folder / "Annotations" / name / f"{number:05}.png")
    return folder


def outcomes(dataset, epochs):
    data, found = clipkiln.Dataset(dataset), set()
    for epoch in range(epochs):
        data.set_epoch(epoch)
        item = data[0]
        found.add((tuple(item["frame_numbers"]), tuple(sorted(item["object_ids"]))))
    return found


def published(case):
    return {(tuple(one["frames"]), tuple(one["objects"])) for one in case["outcomes"]}


def sampling(case):
    return {key: case[key] for key in ("num_frames", "max_num_objects", "reverse_time_prob")}


@pytest.mark.parametrize("case", VOS["palette"])
def test_training_draws_the_published_outcomes(build, tmp_path, case):
    source = davis(tmp_path / "in", "a", LABELS)
    build(
        "sam2",
        input=source,
        output=tmp_path / "ds",
        sampling=sampling(case),
        masks__sample_rate=case["sample_rate"],
    )
    assert outcomes(tmp_path / "ds", 250) == published(case)


@pytest.mark.parametrize("kind", ["video", "frames"])
def test_sa_v(build, tmp_path, kind):
    case = VOS["sav"]
    frames = np.zeros((case["frames_on_disk"], 6, 8, 3), np.uint8)
    if kind == "video":
        write_frames(tmp_path / "in" / "sav_1.mp4", frames)
    for number, frame in enumerate(frames if kind == "frames" else ()):
        save(frame, tmp_path / "in" / "sav_1" / f"{number:05}.jpg")
    (tmp_path / "in" / "sav_1_manual.json").write_text(json.dumps(case["annotation"]))
    build("sam2", input=tmp_path / "in", output=tmp_path / "ds", sampling=sampling(case))

    (stored,) = by_source(tmp_path / "ds").values()
    assert json.loads(stored["json"])["frame_indices"] == case["usable_frames"]
    assert outcomes(tmp_path / "ds", 80) == published(case)


def test_masks_follow_the_frames_through_both_geometries(build, tmp_path):
    labels = np.kron(LABELS[3:6], np.ones((16, 16), np.uint8))
    settings = {
        "transform": {"name": "sdxl_random", "size": [50, 60]},
        "frames": "png",
        "mode": "valid",
    }
    read = {"transform": [{"name": "random_crop", "size": 44}, {"name": "flip"}]}
    for name in "ba":
        davis(tmp_path / "in", name, labels)
    build(
        "sam2",
        input=tmp_path / "in",
        output=tmp_path / "ds",
        late_objects=True,
        read=read,
        **settings,
    )
    data = clipkiln.Dataset(tmp_path / "ds", normalize=False)

    for item in data:
        assert item["video_id"] == "ab".index(item["meta"]["source"][-1])
        assert item["object_ids"] == [1, 2, 255] and item["masks"].any()
        shade, covered = item["video"][:, 0], item["masks"].any(dim=1)
        assert shade[covered].min() > 110 and shade[~covered].max() < 145  # edges are half grey
    batch = data.collate(list(data))
    assert (batch.img_batch.shape, batch.masks.shape) == ((3, 2, 3, 44, 44), (3, 6, 44, 44))
    assert batch.frame_orig_size[0, 0].tolist() == [96, 128]


@pytest.mark.parametrize(
    ("format_", "objects"), [("sam2", [[1, 3]]), ("sam2_single_object", [[1], [3]])]
)
def test_a_folder_for_each_object(build, tmp_path, format_, objects):
    for number in range(2):
        save(
            np.zeros((6, 8, 3), np.uint8), tmp_path / "JPEGImages_24fps" / "a" / f"{number:05}.jpg"
        )
        for folder in ("000", "002"):
            save(LABELS[3], tmp_path / "Annotations_6fps" / "a" / folder / f"{number:05}.png")
    build("sam2", mode="valid", format=format_, input=tmp_path, output=tmp_path / "ds")
    assert sorted(item["object_ids"] for item in clipkiln.Dataset(tmp_path / "ds")) == objects


def test_an_sa_1b_image_is_repeated(build, tmp_path):
    save(np.zeros((6, 8, 3), np.uint8), tmp_path / "in" / "sa_1.jpg")
    rle = coco.encode(np.asfortranarray(LABELS[1]))
    annotation = {"segmentation": {"size": [6, 8], "counts": rle["counts"].decode()}, "area": 6}
    (tmp_path / "in" / "sa_1.json").write_text(json.dumps({"annotations": [annotation]}))
    build("sam2", input=tmp_path / "in", output=tmp_path / "ds", sampling__num_frames=3)
    assert (
        clipkiln.Dataset(tmp_path / "ds")[0]["masks"].tolist() == [[(LABELS[1] > 0).tolist()]] * 3
    )


def test_lists_limits_and_a_replaced_mask(build, cli, tmp_path):
    for name, labels in {
        "a": LABELS,
        "b": LABELS,
        "short": LABELS[1:3],
        "empty": 0 * LABELS,
    }.items():
        davis(tmp_path / "in", name, labels)
    (tmp_path / "exclude.txt").write_text("b\n")
    settings = {
        "filter__exclude": tmp_path / "exclude.txt",
        "masks__max_frames": 5,
        "frames": "png",
    }
    settings |= {
        "input": tmp_path / "in",
        "output": tmp_path / "ds",
        "sampling": {"num_frames": 3, "short": "drop"},
    }
    assert build("sam2", **settings)["decoded_frames"] >= 5
    reasons = {
        row["source"].split("/")[-1]: row["reason"] for row in rejected(cli, tmp_path / "ds")
    }
    assert reasons == {"b": "excluded", "short": "too_short", "empty": "no_objects"}
    assert {frames for frames, _ in outcomes(tmp_path / "ds", 30)} == {(1, 2, 3), (2, 3, 4)}

    save(LABELS[4], tmp_path / "in" / "Annotations" / "a" / "00000.png")
    result = build("sam2", **settings)
    assert (result["records"]["built"], result["decoded_frames"]) == (1, 0)


@needs_real
def test_real_masks(build, cli, tmp_path):
    davis2017 = REAL / "masks" / "davis2017_sparse"
    settings = {
        "input": [davis2017, REAL / "masks" / "pumavos"],
        "output": tmp_path / "ds",
        "mode": "valid",
    }
    build("sam2", max_failed=0.4, **settings)
    (row,) = rejected(cli, tmp_path / "ds")
    assert row["reason"] == "mask_size" and "00005.png: the mask is 480x853" in row["message"]

    build("sam2", masks__resize_masks=True, late_objects=True, **settings)
    stored = by_source(tmp_path / "ds")["JPEGImages/judo"]
    assert stored["013.jpg"] == (davis2017 / "JPEGImages" / "judo" / "00013.jpg").read_bytes()
    items = {
        item["meta"]["source"].split("/")[-1]: item for item in clipkiln.Dataset(tmp_path / "ds")
    }
    shapes = {name: tuple(item["masks"].shape) for name, item in items.items()}
    assert shapes == {
        "bike": (4, 2, 480, 854),
        "judo": (14, 4, 480, 854),
        "chair": (8, 1, 480, 720),
    }
    bike = np.asarray(Image.open(davis2017 / "Annotations" / "bike" / "00000.png"))
    assert np.array_equal(items["bike"]["masks"][0, 1], bike == 2)
