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
    manifest = write_csv(
        tmp_path / "clips.csv", [("a.mp4", "x", *media.values())], ("path", "caption", *media)
    )
    crop = {"name": "crop", "top": 3, "left": 5, "height": 32, "width": 40}
    build(
        input=manifest, output=tmp_path / "ds", paired=list(media), sampling="all", transform=crop
    )

    expected = levels[:, None, 3:35, 5:45].repeat(3, axis=1)
    sample = clipkiln.Dataset(tmp_path / "ds")[0]
    assert np.array_equal(sample["seg"], expected)
    for name, count in (("depth", 3), ("frames_of", 3), ("still", 1)):
        depths = (sample[name].numpy() + 1) / 2 * 65535
        assert depths == pytest.approx(expected[:count], abs=0.1)
