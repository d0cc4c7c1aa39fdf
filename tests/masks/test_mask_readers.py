import json

import numpy as np
import pytest
from PIL import Image
from places import REAL, REFERENCE, needs_real
from pycocotools import mask as coco

from clipkiln import masks as M
from clipkiln.errors import BadInput
from clipkiln.masks import rle

CASES = json.loads((REFERENCE / "vos_sampling.json").read_text())
LABELS = np.array(CASES["labels"], np.uint8)
SIZE = LABELS.shape[1:]
FRAMES = {number: f"{number:05d}.jpg" for number in range(len(LABELS))}


def write_png(path, pixels, palette=False):
    path.parent.mkdir(exist_ok=True)
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(bytes(range(256))[::-1] * 3)
    image.save(path)


def write_json(folder, value):
    (folder / "a.json").write_text(json.dumps(value))
    return str(folder / "a.json")


def labels_of(masks, number):
    objects = masks.frames[number].items()
    return sum((key * rle.decode(mask) for key, mask in objects), np.zeros(masks.size, int))


def check_outcomes(masks, case):
    sampler = M.TrainingSampler(
        case["num_frames"], case["max_num_objects"], case["reverse_time_prob"]
    )
    rng = np.random.default_rng(0)
    drawn = {sampler.sample(masks, rng) for _ in range(600)}
    assert {(frames, tuple(sorted(ids))) for frames, ids in drawn} == {
        (tuple(outcome["frames"]), tuple(outcome["objects"])) for outcome in case["outcomes"]
    }
    assert case["max_num_objects"] == 1 or any(list(ids) != sorted(ids) for _, ids in drawn)


@pytest.mark.parametrize("case", CASES["palette"])
def test_palette_sampling_matches_sam2(tmp_path, case):
    for number, labels in enumerate(LABELS):
        write_png(tmp_path / f"{number:05d}.png", labels, palette=True)
    frames = dict(list(FRAMES.items())[:: case["sample_rate"]])
    check_outcomes(M.read_palette(str(tmp_path), frames, SIZE), case)


def test_sav_sampling_matches_sam2(tmp_path):
    case = CASES["sav"]
    path = write_json(tmp_path, case["annotation"])
    masks = M.read_sav(path, range(case["frames_on_disk"]), SIZE, ann_every=1)
    assert list(masks.usable) == case["usable_frames"]
    check_outcomes(masks, case)
    assert M.EvaluationSampler().sample(masks) == (tuple(case["usable_frames"]), (0, 1))
    kept = M.read_sav(path, range(10), SIZE, keep_unannotated=True)
    assert (kept.usable, list(kept.frames[8]), kept.frames[9]) == (tuple(range(10)), [0], {})


def test_other_sav_layouts(tmp_path):
    table = CASES["sav"]["annotation"]["masklet"][:2]
    for value, usable in [(table, (0, 3)), ({"masks": table, "fps": [12.0]}, (0, 2))]:
        assert M.read_sav(write_json(tmp_path, value), range(9), SIZE, ann_every=3).usable == usable
    for value, message in [
        ({"masklet": table, "fps": 7}, "fps of 7 does not divide"),
        ({"masklet": 3}, "not an SA-V annotation"),
        ({"masklet": [[None]]}, "has a mask"),
        ([[{"size": [2, 2], "counts": [4]}]], "mask is 2x2, but its frame is 6x8"),
    ]:
        with pytest.raises(BadInput, match=rf"a\.json: .*{message}"):
            M.read_sav(write_json(tmp_path, value), range(9), SIZE)


def test_sa1b_filters(tmp_path):
    items = [
        {"area": area, "segmentation": {"size": SIZE, "counts": [48 - area, area]}, **score}
        for area, score in [
            (0, {}),
            (24, {}),
            (5, {"uncertain_iou": 0.4}),
            (6, {"stability_score": 0.4}),
            (7, {"stability_score": 0.5}),
            (23, {}),
        ]
    ]
    path = write_json(tmp_path, {"annotations": items})
    assert len(M.read_sa1b(path, SIZE).object_ids) == 5
    masks = M.read_sa1b(path, SIZE, num_frames=3, max_area_share=0.5, min_stability=0.5)
    assert masks.usable == (0, 1, 2)
    assert {key: rle.decode(mask).sum() for key, mask in masks.frames[2].items()} == {0: 7, 1: 23}


def test_sparse_grey_masks_are_matched_by_name(tmp_path):
    write_png(tmp_path / "00001.png", LABELS[1].astype(np.uint16) * 300)
    write_png(tmp_path / "00000004.PNG", np.dstack([LABELS[4]] * 3))
    masks = M.read_palette(str(tmp_path), FRAMES, SIZE)
    assert masks.usable == (1, 4)
    np.testing.assert_array_equal(labels_of(masks, 4), LABELS[4])
    assert M.EvaluationSampler().sample(masks).object_ids == (300,)
    assert M.EvaluationSampler(late_objects=True).sample(masks).object_ids == (1, 2, 255, 300)
    with pytest.raises(BadInput, match="2 usable frames, but num_frames is 3"):
        M.TrainingSampler(3).sample(masks, np.random.default_rng(0))
    dense = M.read_palette(str(tmp_path), FRAMES, SIZE, keep_unannotated=True)
    assert dense.usable == tuple(FRAMES)
    for sampler in (M.TrainingSampler(8), M.EvaluationSampler()):
        with pytest.raises(BadInput, match="object"):
            sampler.sample(dense, np.random.default_rng(0))


def test_object_folders(tmp_path):
    write_png(tmp_path / "000" / "00003.png", LABELS[3] == 1)
    write_png(tmp_path / "006" / "00004.png", LABELS[4])
    masks = M.read_object_folders(str(tmp_path), FRAMES, SIZE)
    assert [list(objects) for objects in masks.frames.values()] == [[1, 7]] * 8
    assert [masks.visible(number) for number in (2, 3, 4)] == [[], [1], [7]]
    np.testing.assert_array_equal(labels_of(masks, 4), 7 * (LABELS[4] > 0))
    alone = M.read_object_folders(str(tmp_path / "006"), FRAMES, SIZE)
    assert alone == masks.select(object_ids=[7])


def test_bad_png_folders(tmp_path, monkeypatch):
    def reason(folder=tmp_path):
        with pytest.raises(BadInput, match=tmp_path.name) as caught:
            M.read_palette(str(folder), FRAMES, SIZE)
        return caught.value.reason

    path = tmp_path / "00000.png"
    assert (reason(tmp_path / "absent"), reason()) == ("missing", "no_masks")
    write_png(path, np.dstack(LABELS[2:5]))
    assert reason() == "bad_mask"
    path.write_bytes(path.read_bytes()[:50])
    assert reason() == "bad_mask"
    write_png(path, LABELS[4].repeat(2, 0))
    assert reason() == "mask_size"
    resized = M.read_palette(str(tmp_path), FRAMES, SIZE, resize_masks=True)
    np.testing.assert_array_equal(labels_of(resized, 0), LABELS[4])
    monkeypatch.setattr(rle, "MAX_PIXELS", 50)
    assert reason() == "mask_too_large"


@needs_real
@pytest.mark.parametrize(
    ("dataset", "video", "size"),
    [("davis2017_sparse", "bike", (480, 854)), ("pumavos", "chair", (480, 720))],
)
def test_real_palettes(dataset, video, size):
    names = sorted(
        path.name for path in (REAL / "masks" / dataset / "JPEGImages" / video).iterdir()
    )
    folder = REAL / "masks" / dataset / "Annotations" / video
    masks = M.read_palette(str(folder), dict(enumerate(names)), size)
    for number, path in zip(masks.usable, sorted(folder.iterdir()), strict=True):
        np.testing.assert_array_equal(labels_of(masks, number), Image.open(path))


@needs_real
def test_the_real_mask_of_the_wrong_size():
    folder = str(REAL / "masks/davis2017_sparse/Annotations/judo")
    frames = {number: f"{number:05d}.jpg" for number in range(16)}
    with pytest.raises(
        BadInput, match=r"00005\.png: the mask is 480x853, but its frame is 480x854"
    ):
        M.read_palette(folder, frames, (480, 854))
    masks = M.read_palette(folder, frames, (480, 854), resize_masks=True)
    assert (masks.usable, masks.visible(0), masks.visible(5)) == ((0, 5, 8, 13), [1], [2])


@needs_real
def test_real_sav():
    path = REAL / "masks/sav/sav_000001_manual.json"
    masks = M.read_sav(str(path), range(483), (848, 480))
    assert masks.usable == tuple(range(0, 483, 4))
    for number, row in zip(masks.usable, json.loads(path.read_text())["masklet"], strict=True):
        assert [rle.area(mask) for mask in masks.frames[number].values()] == coco.area(row).tolist()
