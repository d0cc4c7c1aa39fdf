"""What shares a batch, and how each recipe's batch is marked and normalized."""

from collections import Counter

import helpers
import numpy as np
import pytest
import torch
from PIL import Image

from clipkiln import ClipkilnError, Dataset, Loader, UsageError


def shapes(loader):
    return Counter(tuple(batch["video"].shape) for batch in loader)


def field(batch, name):
    return batch[name] if isinstance(batch, dict) else getattr(batch, name)


@pytest.fixture(scope="module")
def recipes(build, mixed_manifest):
    """Three samples each, of unlike stored shapes."""
    folder = mixed_manifest.parent
    names = ["wide0.mp4", "tall0.mp4", "wide1.mp4"]
    (folder / "train.list").write_text("".join(f"{name} 3\n" for name in names))
    helpers.write_csv(folder / "three.csv", [(name, "a clip") for name in names])
    for number, (frames, size) in enumerate([(2, (24, 32)), (5, (24, 32)), (3, (32, 24))]):
        for frame in range(frames):
            for kind, end in (("JPEGImages", "jpg"), ("Annotations", "png")):
                path = folder / "vos" / kind / f"v{number}" / f"{frame:05}.{end}"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.tri(*size, dtype=np.uint8)).save(path)
    settings = {
        "kinetics": {
            "input": folder / "train.list",
            "transform": {"short_size": 40, "size": 32},
            "sampling": {"num_segments": 2, "segment_length": 2},
        },
        "open_sora_plan": {
            "input": folder / "three.csv",
            "transform": {"size": 32},
            "sampling": {"num_frames": 5},
            "use_image_num": 1,
        },
        "sam2": {"input": folder / "vos"},
    }
    for recipe, own in settings.items():
        build(recipe, output=folder / recipe, **own)
    return {recipe: folder / recipe for recipe in settings}


def test_unlike_shapes_never_meet_and_ranks_agree(mixed):
    data = Dataset(mixed, split="all")
    loaders = [Loader(data, 1, num_workers=0, rank=rank, world_size=2) for rank in (0, 1)]
    for ours, theirs in zip(*loaders, strict=True):
        assert ours["video"].shape == theirs["video"].shape
    loader = Loader(data, 2, num_workers=0)
    assert shapes(loader) == {(2, 4, 3, 48, 80): 3, (2, 4, 3, 80, 48): 2, (2, 1, 3, 48, 80): 1}
    assert (len(loader), loader.dropped) == (6, 3)


def test_buckets_too_small_for_a_step_get_a_short_one(mixed):
    data = Dataset(mixed, split="all")
    loader = Loader(data, 6, num_workers=0)
    assert shapes(loader) == {(6, 4, 3, 48, 80): 1, (5, 4, 3, 80, 48): 1, (3, 1, 3, 48, 80): 1}
    assert (len(loader), loader.dropped) == (3, 1)
    ranks = [Loader(data, 3, num_workers=0, rank=rank, world_size=2) for rank in (0, 1)]
    assert shapes(ranks[0]) == shapes(ranks[1]) and len(ranks[0]) == 3
    with pytest.warns(UserWarning, match="8 of the 15 samples .* never be seen"):
        assert shapes(Loader(data, 6, num_workers=0, drop_last=True)) == {(6, 4, 3, 48, 80): 1}
    kept = Loader(data, 64, num_workers=0, drop_last=False)
    assert sorted(len(batch["key"]) for batch in kept) == [3, 5, 7] and len(kept) == 3


def test_shapes_that_reading_makes_equal_share_a_batch(build, mixed_manifest, tmp_path):
    settings = {"input": mixed_manifest, "output": tmp_path / "ds", "transform_on_read": True}
    settings |= {"sample_on_read": True, "sampling__num_frames": 3}
    build(**settings, transform__size=16, sampling__fps=24)
    loader = Loader(Dataset(tmp_path / "ds", split="all"), 20, shuffle=False, num_workers=0)
    assert shapes(loader) == {(12, 3, 3, 16, 16): 1, (3, 1, 3, 16, 16): 1}
    resized = {sample["key"]: sample["video"] for sample in Dataset(tmp_path / "ds", split="all")}
    for batch in loader:  # resized as floats, so never rounded on the way
        assert torch.equal(batch["video"][0], resized[batch["key"][0]])

    build(**settings, sampling__fps=24, sampling__short="keep")
    with pytest.raises(UsageError, match="length is unknown until it is read"):
        Loader(Dataset(tmp_path / "ds", split="all"), 2)

    build(**settings, transform={"name": "center_crop", "size": [40, 64]})
    with pytest.raises(ClipkilnError, match=r"tall\d.mp4 cannot be read.*Lower transform.size"):
        list(Loader(Dataset(tmp_path / "ds", split="all"), 2, shuffle=False, num_workers=1))


def test_latents_keep_the_buckets_that_a_window_does_not_join(build, mixed_manifest, tmp_path):
    folder = mixed_manifest.parent
    helpers.write_video(folder / "long.mp4", 9)
    names = ["wide0.mp4", "long.mp4", "tall0.mp4", "still0.png"]
    build(
        input=helpers.write_csv(folder / "four.csv", [(name, "a clip") for name in names]),
        output=tmp_path / "ds",
        frames=None,
        fields=[{"_target_": "reading.array_fields.Latents"}],
        sampling={"num_frames": 4, "short": "loop"},
        sample_on_read=True,
        transform={"name": "none"},
    )
    loader = Loader(Dataset(tmp_path / "ds"), 20, shuffle=False, num_workers=0)
    found = {tuple(batch["latents"].shape) for batch in loader}
    assert found == {(3, 3, 4, 6, 10), (1, 3, 4, 10, 6)}


@pytest.mark.parametrize(("recipe", "steps"), [("kinetics", 1), ("open_sora_plan", 1), ("sam2", 2)])
def test_every_batch_type_marks_padding(recipes, recipe, steps):
    data, real, repeats = Dataset(recipes[recipe]), [], 0
    for rank in (0, 1):
        loader = Loader(data, 2, shuffle=False, num_workers=rank, rank=rank, world_size=2)
        assert len(loader) == steps
        for batch in loader:
            marks = field(batch, "padding").tolist()
            real += [key for key, mark in zip(field(batch, "key"), marks, strict=True) if not mark]
            repeats += sum(marks)
    assert sorted(real) == sorted(helpers.samples(recipes[recipe])) and repeats == 1


@pytest.mark.parametrize("recipe", ["t2v", "kinetics", "open_sora_plan", "sam2"])
def test_normalizing_later_gives_the_same_batch(recipes, drawn, recipe):
    path, name = recipes.get(recipe, drawn), "img_batch" if recipe == "sam2" else "video"
    data, raw = Dataset(path), Dataset(path, normalize=False)
    batches = (next(iter(Loader(one, 2, False, num_workers=0))) for one in (data, raw))
    floats, pixels = (field(batch, name) for batch in batches)
    assert pixels.dtype == torch.uint8
    torch.testing.assert_close(raw.normalize(pixels), floats)
    torch.testing.assert_close(raw.normalize(raw[0]["video"]), data[0]["video"])
    with pytest.raises(UsageError, match="normalize=False"):
        data.normalize(floats)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_t2v_batch_holds_the_stored_pixels_from_minus_one_to_one(mixed, workers):
    stored = helpers.samples(mixed)
    for batch in Loader(Dataset(mixed, split="all"), 3, num_workers=workers):
        pictures = np.stack([helpers.pictures(stored[key]) for key in batch["key"]])
        expected = pictures.transpose(0, 1, 4, 2, 3) / 127.5 - 1
        np.testing.assert_allclose(batch["video"], expected, atol=1e-6)
        assert batch["caption"] == [stored[key]["txt"].decode() for key in batch["key"]]
        assert batch["input_ids"].shape == (3, 32) and batch["video"].is_contiguous()
