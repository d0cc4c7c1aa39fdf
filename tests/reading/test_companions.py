"""Sound and paired media, from the manifest to the batch."""

import io

import framecode
import helpers
import numpy as np
import pytest
import torch
from PIL import Image
from sounds import offset_ms, write_with_sound
from torchvision.transforms import v2

import clipkiln

LABELS = np.array([0, 1, 2, 77, 255], np.uint8)
PAIRS = ["Control Video", "mask"]
SOUND = {"audio__store": True, "audio__rate": 8000, "audio__channels": 1}


def stripes(number, height, width):
    """Five labels side by side, which move on by one with each frame."""
    row = LABELS[(np.arange(width) * 5 // width + number) % 5]
    return np.tile(row[None, :, None], (height, 1, 3))


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("companions")
    write_with_sound(folder / "loud.mp4")
    helpers.write_video(folder / "mute.mp4", frames=72)
    helpers.write_video(folder / "large.mp4", frames=72, first_id=100, size=(96, 160))
    helpers.write_video(folder / "slow.mp4", frames=36, first_id=300, fps=12)
    helpers.write_video(folder / "short.mp4", frames=71)
    helpers.write_video(folder / "square.mp4", frames=1, size=(48, 48))
    masks = [stripes(number, 30, 50) for number in range(72)]
    helpers.write_frames(folder / "masks.mp4", masks, lossless=True)
    Image.fromarray(stripes(0, 120, 200)[..., 0]).save(folder / "mask.png")
    rows = [("loud.mp4", "loud", "large.mp4", "masks.mp4")]
    rows += [("mute.mp4", "mute", "slow.mp4", "mask.png")]
    helpers.write_csv(folder / "clips.csv", rows, ("path", "caption", *PAIRS))
    rows += [("loud.mp4", name, name, "mask.png") for name in ("short.mp4", "square.mp4", "")]
    helpers.write_csv(folder / "faulty.csv", rows, ("path", "caption", *PAIRS))
    return folder / "clips.csv"


@pytest.fixture(scope="module")
def drawn(build, manifest):
    """A dataset whose windows and flips are drawn on reading."""
    output = manifest.with_name("drawn")
    build(
        input=manifest, output=output, paired=PAIRS, sample_on_read=True, transform="resize",
        sampling__num_frames=6, sampling__stride=2, read__transform=[{"name": "random_flip"}],
        transform__size=[36, 60], **SOUND,
    )  # fmt: skip
    return output


def numbers(clip):
    return [framecode.read_index(frame.permute(1, 2, 0).numpy()) for frame in clip]


def test_a_drawn_window_brings_its_own_sound_and_pairs(drawn):
    data, seen = clipkiln.Dataset(drawn, normalize=False), set()
    for epoch in range(6):
        data.set_epoch(epoch)
        loud, mute = sorted(data, key=lambda sample: sample["caption"])
        frames = loud["meta"]["frame_indices"]
        assert loud["has_audio"] and loud["audio"].shape == mute["audio"].shape == (1, 4000)
        assert offset_ms(loud["audio"][0].numpy(), 8000, frames[0] / 24) < 0.2
        assert not mute["has_audio"] and not mute["audio"].any()

        flipped = numbers(loud["video"]) != frames
        control, mask = (loud[name].flip(-1) if flipped else loud[name] for name in PAIRS)
        assert numbers(control) == [100 + frame for frame in frames]
        assert np.array_equal(mask.permute(0, 2, 3, 1), [stripes(n, 36, 60) for n in frames])
        seen.add((frames[0], flipped))

        frames, control = mute["meta"]["frame_indices"], mute["Control Video"]
        control = control if numbers(mute["video"]) == frames else control.flip(-1)
        assert numbers(control) == [300 + frame // 2 for frame in frames]
        assert mute["mask"].shape == (1, 3, 36, 60)
    assert len(seen) > 3 and {flipped for _, flipped in seen} == {True, False}


def test_a_batch_normalizes_pairs_like_the_video_and_leaves_masks(drawn):
    data = clipkiln.Dataset(drawn)
    (batch,) = clipkiln.Loader(data, batch_size=2, num_workers=0, shuffle=False)
    assert batch["has_audio"].dtype == torch.bool and batch["audio"].shape == (2, 1, 4000)
    assert batch["mask"].shape == batch["video"].shape and batch["mask"].dtype == torch.uint8
    assert batch["Control Video"].min() < -0.9 < 0.9 < batch["Control Video"].max() <= 1
    for row, key in enumerate(batch["key"]):
        torch.testing.assert_close(batch["Control Video"][row], data[key]["Control Video"])
    short, whole = data[0], data[1]
    short["audio"] = torch.ones(1, 10)
    assert data.collate([short, whole])["audio"][0, 0].tolist() == [1] * 10 + [0] * 3990


def test_torchvision_resizes_a_mask_without_blending(drawn):
    sample = clipkiln.Dataset(drawn, transform=v2.Resize((25, 43)))[0]
    assert {sample[name].shape[2:] for name in ("video", *PAIRS)} == {(25, 43)}
    assert sample["mask"].unique().tolist() == LABELS.tolist()


def test_turning_them_on_decodes_no_picture_and_names_unfit_pairs(build, cli, manifest, tmp_path):
    settings = {"input": manifest.with_name("faulty.csv"), "output": tmp_path, "max_failed": 1}
    settings |= {"sampling__num_frames": 4, "sampling__fps": 8, "transform__size": 32}
    settings["allow_removal"] = True
    build(**settings)
    before = helpers.samples(tmp_path)
    assert build(**settings, paired=PAIRS, **SOUND)["decoded_frames"] == 0
    after = helpers.samples(tmp_path)
    assert len(after) == 2 and all(one["mp4"] == before[key]["mp4"] for key, one in after.items())
    assert all({"audio.flac", "paired.control_video.mp4"} < set(one) for one in after.values())
    # The square in the middle of the picture shows three of the five labels.
    mask = Image.open(io.BytesIO(helpers.by_source(tmp_path)["mute.mp4"]["paired.mask.png"]))
    assert mask.size == (32, 32) and np.unique(mask).tolist() == [1, 2, 77]
    messages = {one["reason"]: one["message"] for one in helpers.rejected(cli, tmp_path)}
    assert "71 frames in 2.96 s, but the source has 72 in 3.00 s" in messages["pair_length"]
    assert "48x48 (aspect 1.00), but the source is 48x80 (1.67)" in messages["pair_aspect"]
    assert "Control Video holds no path" in messages["no_pair"]

    build(**settings, **SOUND, audio__missing="drop")
    assert [one["reason"] for one in helpers.rejected(cli, tmp_path)] == ["no_audio"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paired": ["depth"]}, "No record has the column 'depth'"),
        ({"paired": ["video"]}, "two entries called 'video'"),
        ({"paired": ["mask"], "frames": None}, "Leave out frames=null"),
    ],
)
def test_settings_that_cannot_work(build, manifest, tmp_path, settings, message):
    with pytest.raises(clipkiln.UsageError, match=message):
        build(input=manifest, output=tmp_path, **settings)
