"""Which split a Dataset reads, and how val and test are read."""

import helpers
import numpy as np
import pytest
import torch
from msgspec.structs import replace
from places import DATA

from clipkiln import Dataset, Loader, UsageError
from clipkiln.conf.composition import compose
from clipkiln.conf.request import from_values
from clipkiln.geometry import Geometry
from clipkiln.reading.drawn import drawn_geometry, source_fps
from clipkiln.reading.evaluation import for_evaluation
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.splits import choose_splits, is_held_out
from clipkiln.store.index import open_version
from clipkiln.store.opening import open_storage

SPLIT = DATA / "checkpoints" / "ds"


def chosen(*names, split=None):
    version = open_version(open_storage(SPLIT))
    shards = [replace(version.shardlist[0], split=name) for name in names]
    return choose_splits(replace(version, shardlist=shards), split, "ds")


def test_the_default_is_train_or_the_only_split():
    assert {sample["meta"]["split"] for sample in Dataset(SPLIT)} == {"train"}
    assert (len(Dataset(SPLIT)), len(Dataset(SPLIT, split="all"))) == (13, 18)
    assert chosen("test") == ["test"] and chosen("training", "validation") == ["training"]
    with pytest.raises(UsageError, match="split='val', split='test', split='all'"):
        chosen("val", "test")
    assert all(map(is_held_out, ["Val", "validation", "test_2", "hold-out/1", "minival"]))
    assert not any(map(is_held_out, ["train", "trainval", "valley", "devices"]))


def test_val_is_shown_whole_with_central_windows_and_no_flips():
    stored = helpers.samples(SPLIT)
    loader = Loader(Dataset(SPLIT, split="val", normalize=False), 2, seed=3, num_workers=0)
    for epoch in range(3):
        loader.set_epoch(epoch)
        seen = {k: v for batch in loader for k, v in zip(batch["key"], batch["video"], strict=True)}
        assert (len(seen), len(loader), loader.dropped) == (5, 3, 0)
        for key, video in seen.items():
            np.testing.assert_array_equal(
                video.permute(0, 2, 3, 1), helpers.pictures(stored[key])[2:4]
            )
    trained_on = Dataset(SPLIT, split="val", training=True)
    assert len({str(sample["meta"]["frame_indices"]) for sample in trained_on}) > 1


def test_kinetics_val_gets_the_central_crop_of_its_published_evaluation():
    read = compose(from_values({"recipe": "kinetics", "augment": True})).settings.read
    fixed = for_evaluation(read)
    geometry = fixed.steps().plan(Geometry((256, 340)), None)
    assert drawn_geometry(geometry) == {"crop_box": [16, 58, 224, 224], "flipped": False}
    assert geometry.size == (224, 224) and not fixed.later_steps()


def test_torchvisions_random_steps_are_centred_or_left_out():
    steps = [{"name": "RandomResizedCrop", "size": 8}, {"name": "ColorJitter", "hue": 0.3}]
    spec = ReadSpec(transform=[{"name": "Compose", "transforms": steps}, {"name": "Grayscale"}])
    names = [type(step).__name__ for step in for_evaluation(spec).later_steps()]
    assert names == ["Resize", "CenterCrop", "Grayscale"]


def test_meta_has_the_box_that_was_drawn(drawn):
    stored = helpers.samples(drawn)
    for sample in list(Dataset(drawn, normalize=False))[:4]:
        meta = sample["meta"]
        top, left, height, width = map(int, meta["crop_box"])
        pictures = helpers.pictures(stored[sample["key"]])[meta["frame_indices"]]
        expected = torch.from_numpy(pictures[:, top : top + height, left : left + width])
        assert torch.equal(sample["video"].permute(0, 2, 3, 1), expected)
        assert meta["source_fps"] == 24
    mirrored = Geometry((40, 100)).resize(20, 50).flip().crop(5, 0, 10, 10)
    assert drawn_geometry(mirrored) == {"crop_box": [10, 80, 20, 20], "flipped": True}


@pytest.mark.parametrize("rate", [24, 25, 30, 30000 / 1001, 24000 / 1001, 12.5])
@pytest.mark.parametrize(("played", "digits"), [(None, 6), (None, 3), (8, 6), (10, 6)])
def test_the_sources_frame_rate_is_derived(rate, played, digits):
    indices = 7 + (np.arange(16) * (rate / played if played else 3)).astype(int)
    times = (indices / rate).round(digits).tolist()
    meta = {"frame_indices": indices.tolist(), "pts_seconds": times, "fps": played or rate / 3}
    assert source_fps(meta) == pytest.approx(rate, rel=1e-5)
