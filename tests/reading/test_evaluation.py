"""Several views of each video, and a clip's own segments."""

import json

import helpers
import numpy as np
import pytest
import torch

from clipkiln import Dataset, Loader, VideoScores
from clipkiln import transforms as T
from clipkiln.geometry import Geometry


@pytest.fixture(scope="module")
def views(build, tmp_path_factory):
    """Videos of 21 and 5 frames, each as 3 clips by 3 crops."""
    folder = tmp_path_factory.mktemp("views")
    for name, frames in (("long", 21), ("short", 5)):
        helpers.write_video(folder / f"{name}.mp4", frames, size=(48, 64))
    (folder / "test.list").write_text("long.mp4 4\nshort.mp4 2\n")
    build(
        "kinetics",
        mode="test",
        input=folder / "test.list",
        output=folder / "ds",
        sampling={"name": "window", "num_frames": 4, "stride": 2, "num_clips": 3},
        transform={"short_size": 24, "size": 24, "crop": "three_crop"},
    )
    return Dataset(folder / "ds")


@pytest.mark.parametrize(
    ("transform", "size", "corners"),
    [  # as (top, left), from MMAction2's ThreeCrop and TenCrop
        (T.ThreeCrop(256), (256, 341), [(0, 0), (0, 84), (0, 42)]),
        (T.ThreeCrop(256), (455, 256), [(0, 0), (198, 0), (99, 0)]),
        (
            T.TenCrop(224),
            (256, 341),
            np.repeat([(0, 0), (0, 116), (32, 0), (32, 116), (16, 58)], 2, 0),
        ),
    ],
)
def test_crops_are_mmaction2s(transform, size, corners):
    crops = transform.views(Geometry(size))
    np.testing.assert_array_equal([crop.crop_top_left for crop in crops], corners)
    assert [len(crop.steps) for crop in crops] == ([1] * 3 if len(crops) == 3 else [1, 2] * 5)


def test_every_view_is_a_sample(views):
    metas = [sample["meta"] for sample in views]
    found = sorted((m["source"], m["frame_indices"], m["crop_top_left"][1]) for m in metas)
    clips = [("long.mp4", list(range(first, first + 8, 2))) for first in (0, 7, 14)]
    clips += [("short.mp4", [0, 2, 4, 1])] * 3
    assert found == sorted((*clip, left) for clip in clips for left in (0, 8, 4))


def test_scores_are_averaged_by_video_and_no_view_is_dropped(views):
    scores = VideoScores()
    for rank in range(4):
        for batch in Loader(views, 4, num_workers=0, rank=rank, world_size=4):
            rows = [(m["frame_indices"][0], m["crop_top_left"][1]) for m in batch.meta]
            scores.add(batch, torch.tensor(rows))
    result = scores.average()
    found = zip(result.sources, *(one.tolist() for one in result[1:]), strict=True)
    assert sorted(found) == [("long.mp4", [7, 4], 4, 9), ("short.mp4", [0, 4], 2, 9)]
    moved = batch.to("meta")
    assert moved.video.is_meta and moved.label.is_meta and moved.key == batch.key


def test_a_clip_has_its_own_segments_in_its_own_time(build, tmp_path):
    helpers.write_video(tmp_path / "v_a.mp4", 20, fps=10)
    spans = {"run": [0.2, 0.5], "jump": [0.8, 1.2]}
    annotations = [{"segment": span, "label": label} for label, span in spans.items()]
    entry = {"duration_second": 2, "annotations": annotations}
    (tmp_path / "a.json").write_text(json.dumps({"v_a": entry}))
    settings = {"input": tmp_path / "a.json", "output": tmp_path / "ds", "transform__size": 16}
    settings["sampling"] = {"name": "tile", "num_frames": 10, "overlap": 5}
    expected = {0: [[0.2, 0.5], [0.8, 1.0]], 5: [[0.3, 0.7]], 10: [[0.0, 0.2]]}

    build(**settings)
    data = Dataset(tmp_path / "ds")
    assert {s["meta"]["frame_indices"][0]: s["segments"].tolist() for s in data} == expected
    assert [sample["segment_labels"].tolist() for sample in data] == [[1, 0], [0], [0]]

    build(**settings, sample_on_read=True)
    data, found = Dataset(tmp_path / "ds"), {}
    for epoch in range(20):
        data.set_epoch(epoch)
        found[data[0]["meta"]["frame_indices"][0]] = data[0]["segments"].tolist()
    assert found == expected
