"""Masks as labelling tools and other datasets save them, from the scan to the stored member."""

import json

import helpers
import numpy as np
import pytest
from PIL import Image, ImageFilter

from clipkiln.errors import BadInput
from clipkiln.masks import Masks, read_palette, rle

SIZE = (48, 64)


def picture(*boxes, dtype=np.uint8):
    pixels = np.zeros((*SIZE, *np.shape(boxes[0][1])), dtype)
    for left, value in boxes:
        pixels[10:30, left : left + 10] = value
    return Image.fromarray(pixels)


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def areas(masks):
    return {
        n: {key: rle.area(one) for key, one in found.items()} for n, found in masks.frames.items()
    }


def read(image, folder, **options):
    save(image, folder / "0.png")
    return areas(read_palette(str(folder), {0: "0.jpg"}, SIZE, **options))[0]


def test_a_soft_edge_is_one_object(tmp_path):
    soft = picture((5, 255)).filter(ImageFilter.GaussianBlur(1.5))
    assert read(soft, tmp_path) == {255: np.count_nonzero(np.asarray(soft) > 127)}
    assert list(read(picture((5, 1), (20, 128), (40, 255)), tmp_path)) == [1, 128, 255]


def test_void_is_no_object_unless_it_is_the_only_one(tmp_path):
    both, alone = picture((5, 1), (20, 255)), picture((20, 255))
    assert list(read(both.convert("P"), tmp_path, keep_void=False)) == [1]
    assert list(read(both.convert("P"), tmp_path, keep_void=True)) == [1, 255]
    assert list(read(alone.convert("P"), tmp_path, keep_void=False)) == [255]


def test_colours_are_objects_when_asked_for(tmp_path):
    voc = picture((5, (128, 0, 0)), (20, (128, 128, 0)), (40, (64, 0, 0)))
    with pytest.raises(BadInput, match=r"masks\.colours=true"):
        read(voc, tmp_path)
    assert read(voc, tmp_path, colours=True) == {1: 200, 3: 200, 8: 200}


def test_youtube_vis_and_cvat_build(build, tmp_path):
    frame = picture((0, (9, 9, 9)))
    for number in range(2):
        save(frame, tmp_path / f"vis/JPEGImages/a/{5 * number:05}.jpg")
        save(frame, tmp_path / f"vis/JPEGImages/b/{5 * number:05}.jpg")
        name = f"frame_{number:06}"
        save(frame, tmp_path / f"cvat/JPEGImages/{name}.PNG")
        objects = picture((5, (128, 0, 0)), (20, (0, 128, 0)))
        save(objects, tmp_path / f"cvat/SegmentationObject/{name}.png")
        save(picture((5, (250, 50, 83))), tmp_path / f"cvat/SegmentationClass/{name}.png")
    names = [[f"{video}/00000.jpg", f"{video}/00005.jpg"] for video in "ab"]
    masks = [{"size": SIZE, "counts": [48, n, 48 * 63 - n]} for n in (7, 9)]
    document = {
        "videos": [{"id": n, "file_names": names[n]} for n in (0, 1)],
        "annotations": [
            {"video_id": 1, "segmentations": masks[::-1]},
            {"video_id": 0, "segmentations": [masks[0], None]},
        ],
    }
    (tmp_path / "vis/train.json").write_text(json.dumps(document))
    inputs = [tmp_path / "vis/train.json", tmp_path / "cvat"]
    build("sam2", input=inputs, output=tmp_path / "ds")
    stored = helpers.by_source(tmp_path / "ds")
    assert {name: areas(Masks.from_json(one["masks.json"])) for name, one in stored.items()} == {
        "a": {0: {1: 7}, 5: {}},
        "b": {0: {1: 9}, 5: {1: 7}},
        "JPEGImages": {0: {1: 200, 2: 200}, 1: {1: 200, 2: 200}},
    }
