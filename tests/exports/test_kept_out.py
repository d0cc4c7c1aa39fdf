"""What an export must not hold, and where it must not go."""

import io
import json
import os
import shlex
import tarfile
from pathlib import Path

import av
import helpers
import numpy as np
import pytest
import yaml
from PIL import Image
from trainers import sources

import clipkiln
from clipkiln import UsageError
from clipkiln.exports import cropping
from clipkiln.exports.privacy import Redactor, without_metadata

SECRET = "x9f3Kq7ZpL2mV8cR4tY6wB1nH5"


@pytest.fixture(scope="module")
def private(build, tmp_path_factory):
    """Copied clips with a crop, absolute paths, a paired mask, and a signed URL in a column."""
    folder = tmp_path_factory.mktemp("alice_acme")
    (folder / "footage").mkdir()
    video = sources.write_bars(folder / "footage/a.mp4", 5, (64, 96))
    Image.fromarray(np.tri(64, 96, dtype=np.uint8) * 255).save(folder / "footage/mask.png")
    row = (video, "bars", folder / "footage/mask.png", f"https://example.com/a?ticket={SECRET}")
    manifest = helpers.write_csv(folder / "clips.csv", [row], ("path", "caption", "mask", "page"))
    crop = {"name": "crop", "top": 0, "left": 0, "height": 32, "width": 48}
    settings = {"frames": "copy", "transform": crop, "sampling__num_frames": 5, "paired": ["mask"]}
    build(input=manifest, output=folder / "ds", **settings)
    return folder / "ds"


def everything(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("format", ["folder", "webdataset"])
def test_no_private_folder_or_secret_is_passed_on(private, format):
    out = private.with_name(format)
    first = clipkiln.export(private, out, format)
    assert b"alice_acme" not in everything(out) and SECRET.encode() not in everything(out)
    assert b"a.mp4" in everything(out)
    assert clipkiln.export(private, out, format)["usage"] == first["usage"]


@pytest.mark.parametrize("format", ["musubi", "webdataset"])
def test_a_crop_that_is_left_to_the_reader_is_applied(private, tmp_path, format):
    clipkiln.export(private, tmp_path, format)
    for shard in tmp_path.glob("*.tar"):
        with tarfile.open(shard) as archive:
            archive.extractall(tmp_path, filter="data")
    (video,), (mask,) = tmp_path.rglob("*.mp4"), tmp_path.rglob("*.png")
    with av.open(str(video)) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])
    assert frames.shape == (5, 32, 48, 3)
    assert np.median(np.abs(frames - sources.bars(64, 96)[:32, :48].astype(int))) <= 3
    np.testing.assert_array_equal(Image.open(mask).convert("L"), np.tri(32, 48) * 255)


def test_random_steps_after_the_last_fixed_one_are_left_to_the_trainer():
    fixed, drawn = {"name": "CenterCrop", "size": 32}, {"name": "random_crop", "size": 16}
    assert cropping.plan([drawn], "key", (64, 96)).is_identity
    assert cropping.plan([{"name": "ColorJitter"}, fixed, drawn], "key", (64, 96)).size == (32, 32)


@pytest.mark.parametrize("name", [".", "..", "footage"])
def test_an_export_never_goes_onto_or_over_the_input(private, name):
    with pytest.raises(UsageError, match="holds the dataset's input"):
        clipkiln.export(private, private.parent / name, "folder")
    assert not (private.parent / name / ".clipkiln-export").exists()


def test_a_path_is_pasteable_or_refused(private, tmp_path):
    out = tmp_path / 'it\'s "a" $b\\ 猫'
    for _ in range(2):  # the second result is the recorded one
        usage = "\n".join(clipkiln.export(private, out, "musubi")["usage"])
        assert Path(shlex.split(usage, comments=True)[1]) == out / "dataset.toml"
    for name, fault in ((os.fsdecode(b"caf\xe9"), "not UTF-8"), ("a\nb", "control character")):
        with pytest.raises(UsageError, match=fault):
            clipkiln.export(private, tmp_path / name, "musubi")


def test_sources_stay_distinct_and_recognisable():
    redactor = Redactor({"input": "/home/alice/work/clips.csv"})
    given = ["/home/alice/work/day/a.mp4", "/mnt/alice/a.mp4", "C:\\Users\\alice\\a.mp4"]
    given += [f"https://example.com/a.mp4?oh={SECRET}{number}" for number in range(2)]
    public = list(map(redactor.source, given))
    assert public[0] == "day/a.mp4" and len(set(public)) == 5
    assert all("a.mp4" in name and "alice" not in name and SECRET not in name for name in public)
    assert redactor.value(["/m/0dgw9r", "/home/alice/work/masks"]) == ["/m/0dgw9r", "masks"]


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_loses_its_exif_and_no_pixel(progressive):
    exif, plain, tagged = Image.Exif(), io.BytesIO(), io.BytesIO()
    exif[315] = "alice"
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    picture.save(plain, "JPEG", progressive=progressive)
    picture.save(tagged, "JPEG", progressive=progressive, exif=exif, comment="alice", xmp=b"alice")
    assert without_metadata(tagged.getvalue() * 2) == plain.getvalue()


def test_actionformer_keeps_ids_and_never_trains_on_test(build, tmp_path):
    settings = sources.unpooled(tmp_path)
    manifest = json.loads(settings["input"].read_text())
    manifest["database"]["v_a"]["subset"] = "Test"
    manifest["database"]["v_b"]["subset"] = "Validation"
    settings["input"].write_text(json.dumps(manifest))
    clipkiln.build(output=tmp_path / "ds", workers=1, **settings)
    clipkiln.export(tmp_path / "ds", tmp_path / "out", "actionformer")
    config = yaml.safe_load((tmp_path / "out/actionformer.yaml").read_text())
    videos = json.loads((tmp_path / "out/database.json").read_text())["database"]
    assert config["train_split"] == [videos["v_b"]["subset"]] != config["val_split"]
    assert sorted(os.listdir(tmp_path / "out/features")) == ["v_a.npy", "v_b.npy"]
