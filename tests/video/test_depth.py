"""Paired pictures of 16 bits keep every level."""

import av
import numpy as np
import pytest
from helpers import write_csv, write_video
from PIL import Image

import clipkiln


def test_depths_and_labels_of_16_bits_are_read_back_exactly(build, tmp_path):
    levels = np.random.default_rng(0).integers(0, 2**16, (3, 48, 80), np.uint16)
    write_video(tmp_path / "a.mp4", frames=3)
    (tmp_path / "folder").mkdir()
    with av.open(str(tmp_path / "depth.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 24, height=48, width=80, pix_fmt="gray16le")
        for number, picture in enumerate(levels):
            Image.fromarray(picture).save(tmp_path / "folder" / f"{number}.png")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "gray16le")))
        container.mux(stream.encode(None))
    media = {"depth": "depth.mkv", "frames_of": "folder", "still": "folder/0.png", "seg": "folder"}
    Image.new("L", (80, 48), 51).save(tmp_path / "8.png")
    rows = [("a.mp4", "deep", *media.values()), ("a.mp4", "shallow", *["8.png"] * len(media))]
    manifest = write_csv(tmp_path / "clips.csv", rows, ("path", "caption", *media))
    crop = {"name": "crop", "top": 3, "left": 5, "height": 32, "width": 40}
    build(
        input=manifest, output=tmp_path / "ds", paired=list(media), sampling="all", transform=crop
    )

    expected = levels[:, None, 3:35, 5:45].repeat(3, axis=1)
    sample, _ = sorted(clipkiln.Dataset(tmp_path / "ds"), key=lambda sample: sample["caption"])
    assert np.array_equal(sample["seg"], expected)
    for name, count in (("depth", 3), ("frames_of", 3), ("still", 1)):
        depths = (sample[name].numpy() + 1) / 2 * 65535
        assert depths == pytest.approx(expected[:count], abs=0.1)

    raw = clipkiln.Dataset(tmp_path / "ds", normalize=False)
    batch = raw.collate(sorted(raw, key=lambda sample: sample["caption"]))
    assert batch["depth"][0].numpy() * 65535 == pytest.approx(expected, abs=0.1)
    assert batch["depth"][1].numpy() == pytest.approx(0.2) and (batch["seg"][1] == 51).all()
