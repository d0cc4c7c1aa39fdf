"""torchvision's transforms and the user's own, on reading and in a build."""

import random

import helpers
import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from clipkiln import Dataset, Loader, UsageError
from clipkiln import transforms as T
from clipkiln.reading.spec import ReadSpec

AFFINE = {"name": "RandomAffine", "degrees": 40, "interpolation": "bilinear", "fill": [0, 0, 90]}


def noisy(video):
    assert isinstance(video, tv_tensors.Video) and video.dtype == torch.uint8
    return video // 2 + random.randrange(40) + np.random.randint(40) + torch.randint(40, ())


def by_key(loader):
    return {k: v for batch in loader for k, v in zip(batch["key"], batch["video"], strict=True)}


@pytest.fixture(scope="module")
def objects(build, tmp_path_factory):
    """Two videos, which are red on their one object, with SAM 2's augmentations."""
    folder = tmp_path_factory.mktemp("objects")
    mask = np.zeros((48, 64), np.uint8)
    mask[8:32, 8:32] = 1
    frame = (mask[..., None] * [255, 0, 0]).astype(np.uint8)
    for name in ("a/00000", "a/00001", "b/00000", "b/00001"):
        for path, array in ((f"JPEGImages/{name}.png", frame), (f"Annotations/{name}.png", mask)):
            (folder / "in" / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / "in" / path)
    settings = {"frames": "png", "augment": True, "sampling__num_frames": 2}
    build("sam2", input=folder / "in", output=folder / "ds", **settings)
    return folder / "ds"


def test_a_callables_draws_depend_on_seed_epoch_and_key(drawn):
    data, state = Dataset(drawn, transform=noisy), torch.get_rng_state()
    raw = Dataset(drawn, normalize=False)[0]["video"]
    added = (data[0]["video"] + 1) * 127.5 - raw // 2
    assert added.max() - added.min() < 1e-3 and torch.equal(state, torch.get_rng_state())
    loader = Loader(data, 5, shuffle=False, num_workers=1)
    assert all(torch.equal(video, data[key]["video"]) for key, video in by_key(loader).items())
    data.set_epoch(1)
    assert not torch.equal(by_key(loader)[data[0]["key"]], data[0]["video"])


FLOATS = v2.ToDtype(torch.float32, scale=True)


@pytest.mark.parametrize(
    ("transform", "scale", "offset"),
    [
        (v2.Compose([FLOATS, v2.Normalize([0.45] * 3, [0.225] * 3)]), 1 / 0.225, -2),
        (torch.nn.Sequential(FLOATS, v2.Normalize([0.0] * 3, [0.5] * 3)), 2, 0),
        (lambda video: video / 255 * 4 - 2, 4, -2),
        (FLOATS, 2, -1),  # these two are left to the recipe
        (v2.ToDtype(torch.float32), 2, -1),
    ],
)
def test_pixels_are_normalized_exactly_once(drawn, transform, scale, offset):
    expected = Dataset(drawn, normalize=False)[0]["video"] / 255 * scale + offset
    torch.testing.assert_close(Dataset(drawn, transform=transform)[0]["video"], expected)


def test_shapes_that_a_transform_makes_equal_share_a_batch(mixed):
    pipeline = v2.Compose([v2.Resize((8, 12)), v2.Grayscale(), v2.ToDtype(torch.float32, True)])
    loader = Loader(
        Dataset(mixed, split="all", transform=pipeline), 12, shuffle=False, num_workers=0
    )
    assert sorted(batch["video"].shape for batch in loader) == [(3, 1, 3, 8, 12), (12, 4, 3, 8, 12)]
    with pytest.raises(TypeError, match="gave tuple for video"):
        Dataset(mixed, split="all", transform=v2.FiveCrop(8))[0]


def test_masks_follow_their_frames_through_sam2s_augmentations(objects):
    extra = v2.Compose([T.RandomCrop(44), v2.RandomVerticalFlip()])
    data, seen = Dataset(objects, normalize=False, transform=extra), set()
    for epoch in range(8):
        data.set_epoch(epoch)
        batch = data.collate([data[0]])
        frames, masks = batch.img_batch[:, 0].int(), batch.masks[:, 0]
        red = (frames[:, 0] > 128) & (frames[:, 1] < 60)
        grey = torch.equal(frames[:, 0], frames[:, 1])
        assert masks.shape == (2, 44, 44) and torch.equal(masks[0], masks[1])
        assert grey or (red & masks).sum() / (red | masks).sum() > 0.85
        seen.add(masks.numpy().tobytes())
    assert len(seen) == 8


def test_sam2s_collate_uses_a_changed_sample_and_its_batch_moves(objects):
    data = Dataset(objects)
    sample = data[0]
    sample |= {"video": sample["video"][..., :20] + 1, "masks": ~sample["masks"][..., :20]}
    batch = data.collate([sample])
    assert torch.equal(batch.img_batch[:, 0], sample["video"])
    assert torch.equal(batch.masks, sample["masks"])
    assert batch.to("meta").masks.is_meta and batch.metadata.to("meta").frame_orig_size.is_meta


def test_our_transforms_take_what_torchvisions_do():
    labels = torch.arange(6 * 8, dtype=torch.uint8).view(1, 6, 8)
    video = tv_tensors.Video(labels.expand(2, 3, 6, 8).clone())
    ours = [T.RandomCrop(4), T.RandomFlip(), T.Resize(8, "nearest"), T.ToFloat()]
    for pipeline in (v2.Compose(ours), T.Compose(ours)):
        frames, mask, label = pipeline(video, tv_tensors.Mask(labels), 7)
        assert (type(frames), type(mask), label) == (tv_tensors.Video, tv_tensors.Mask, 7)
        assert torch.equal(frames[1, :1], mask / 255) and mask.shape == (1, 8, 8)
    sample = T.Resize((3, 4))({"video": video, "mask": tv_tensors.Mask(labels)})
    assert torch.equal(sample["mask"], labels[:, 1::2, 1::2])


def test_adm_center_crop_takes_a_pillow_image():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))
    halved = image.resize((30, 20), Image.Resampling.BOX)
    expected = halved.resize((24, 16), Image.Resampling.BICUBIC).crop((4, 0, 20, 16))
    assert T.AdmCenterCrop(16)(image).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "ColourJitter"}, "Did you mean ColorJitter"),
        ({"name": "InterpolationMode"}, "has no 'InterpolationMode'"),
        ({"name": "ColorJitter", "brightnes": 1}, "cannot be made.*brightnes"),
        ({"_target_": "torchvision.transforms.v2.functional.resize"}, "has no 'functional"),
        ({"name": "RandomApply", "transforms": [{"_target_": "mine.Step"}]}, "has no 'mine.Step'"),
        ({"_target_": "mine.Step"}, "must be built in"),
    ],
)
def test_a_config_names_only_torchvisions_transforms(spec, message):
    with pytest.raises(UsageError, match=message):
        ReadSpec(transform=[spec]).check()


def test_a_build_runs_them_with_one_draw_for_a_clip(build, tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (24, 36, 3), np.uint8)
    video = helpers.write_frames(tmp_path / "a.mp4", [picture] * 40, lossless=True)
    settings = {"input": video, "output": tmp_path / "ds", "frames": "npy", "sampling": "all"}
    steps = [{"name": "center_crop", "size": [20, 30]}, {"name": "Resize", "size": 10}]
    build(**settings, transform=[*steps, "flip", {"name": "RandomInvert", "p": 1}])
    (stored,) = map(helpers.pictures, helpers.samples(tmp_path / "ds").values())
    expected = 255 - v2.Resize(10)(torch.tensor(picture[2:22, 3:33]).permute(2, 0, 1)).flip(2)
    np.testing.assert_array_equal(stored, expected.permute(1, 2, 0).expand(40, 10, 15, 3))

    build(**settings, transform=[AFFINE])
    (stored,) = map(helpers.pictures, helpers.samples(tmp_path / "ds").values())
    assert (stored == stored[0]).all() and stored[0, 0, 0].tolist() == [0, 0, 90]
    with pytest.raises(UsageError, match=r"Put it in read\.transform"):
        build(**settings, transform=[{"name": "Pad", "padding": 2}])
