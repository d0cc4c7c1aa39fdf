"""HDR, interlaced and transparent sources."""

import av
import numpy as np
import pytest
from helpers import by_source, meta, pictures, write_csv, write_video
from PIL import Image

from clipkiln.geometry import Geometry
from clipkiln.video.corrections import Corrections
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import chain, scale

BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]


def write(path, frames, codec, pixels, options=None, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options)
        stream.height, stream.width, stream.pix_fmt = frames[0].height, frames[0].width, pixels
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def write_hdr(path, nits, transfer, pixels="yuv444p10le"):
    """Encodes (H, W, 3) BT.709 light as BT.2100 does."""
    light = nits @ np.transpose(BT709_TO_BT2020)
    if transfer == "pq":
        power = (light / 10000) ** (2610 / 16384)
        code = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        luma = (light @ [0.2627, 0.678, 0.0593])[..., None] / 1000
        scene = light / 1000 * np.maximum(luma, 1e-9) ** (-0.2 / 1.2)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        code = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    luma = code @ [0.2627, 0.678, 0.0593]
    blue, red = (code[..., 2] - luma) / 1.8814, (code[..., 0] - luma) / 1.4746
    planes = np.stack([64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red]).round().astype("<u2")
    frame = av.VideoFrame(nits.shape[1], nits.shape[0], "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(values.tobytes())
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 16 if transfer == "pq" else 18}
    return write(path, [frame], "libx264", pixels, {"qp": "0"}, color_range=1, **tags)


def write_interlaced(path, order="tff"):
    """A bar that moves 4 pixels with each field. Returns each frame's first field, whole."""
    moments = np.zeros((16, 32, 96, 3), np.uint8)
    for number, picture in enumerate(moments):
        picture[:, 4 * number : 4 * number + 16] = 255
    woven = moments[::2].copy()
    later = {"tff": np.s_[1::2], "bff": np.s_[::2]}[order]
    woven[:, later] = moments[1::2, later]
    marking, frames = chain("video_size=96x32:pix_fmt=rgb24", f"setfield={order}"), []
    for picture in woven:
        marking.vpush(av.VideoFrame.from_ndarray(picture, "rgb24"))
        frames.append(marking.vpull())
    write(path, frames, "libx264", "yuv420p", {"crf": "5", "x264-params": f"{order}=1"})
    return moments[::2]


def seen(path, indices=(0,), decoder="pyav", **settings):
    with open_source(str(path), decoder, corrections=Corrections(**settings)) as source:
        whole = Geometry(source.timeline.size)
        frames = [scale(one, (), whole, "rgb24").to_ndarray() for one in source.frames(indices)]
    return np.array(frames, int)


@pytest.mark.parametrize("transfer", ["pq", "hlg"])
def test_sdr_in_hdr_comes_back_and_highlights_stay_apart(tmp_path, transfer):
    sdr = np.random.default_rng(0).integers(0, 256, (32, 32, 3))
    path = write_hdr(tmp_path / "a.mp4", 203 * (sdr / 255) ** 2.4, transfer)
    assert np.abs(seen(path) - sdr).mean() < 4 < 20 < np.abs(seen(path, hdr="keep") - sdr).mean()
    nits = np.broadcast_to(np.repeat([100, 203, 300, 450, 1000], 32)[:, None], (16, 160, 3))
    levels = seen(write_hdr(tmp_path / "b.mp4", nits, transfer))[0, 0, 16::32, 1]
    assert np.diff(levels).min() > 0 and levels[1] >= 240


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(32, 32), (32, 16), (16, 16), (64, 64)])
@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv422p10le"])
def test_subsampled_hdr_keeps_its_colours_at_any_size(tmp_path, pixels, size, kernel):
    colour = np.array([190, 140, 60])
    nits = np.broadcast_to(203 * (colour / 255) ** 2.4, (32, 32, 3))
    with open_source(str(write_hdr(tmp_path / "a.mp4", nits, "pq", pixels))) as source:
        geometry = Geometry((32, 32)).resize(*size, kernel)
        picture = scale(next(source.frames([0])), (), geometry, "rgb24").to_ndarray()
    assert np.abs(picture - colour).max() <= 3


@pytest.mark.parametrize("order", ["tff", "bff"])
def test_deinterlacing_removes_the_combs_whichever_frames_are_asked_for(tmp_path, order):
    expected = write_interlaced(path := tmp_path / "a.mp4", order)
    every = seen(path, range(8), deinterlace=True)
    assert (
        np.abs(every - expected).mean()
        < 1
        < 8
        < np.abs(seen(path, range(8), deinterlace=False) - expected).mean()
    )
    assert np.array_equal(seen(path, [0, 4, 7], deinterlace=True), every[[0, 4, 7]])


@pytest.mark.parametrize("name", ["a.png", "a.webp", "png.mov", "ffv1.mkv"])
def test_transparent_pictures_are_put_on_the_background(tmp_path, name):
    rgba = np.zeros((16, 48, 4), np.uint8)
    rgba[..., 0], rgba[..., 3] = 200, np.repeat([0, 128, 255], 16)
    if name.startswith("a."):
        Image.fromarray(rgba).save(tmp_path / name, lossless=True)
    else:
        codec, pixels = ("png", "rgba") if name == "png.mov" else ("ffv1", "yuva444p")
        write(tmp_path / name, [av.VideoFrame.from_ndarray(rgba, "rgba")], codec, pixels)
    on_white = [[255, 255, 255], [227, 127, 127], [200, 0, 0]]
    assert np.abs(seen(tmp_path / name)[0, 0, 8::16] - on_white).max() <= 2
    on_blue = seen(tmp_path / name, background=(0, 0, 100))[0, 0, 8::16]
    assert np.abs(on_blue - [[0, 0, 100], [100, 0, 50], [200, 0, 0]]).max() <= 2


def test_a_refresh_rebuilds_only_the_sources_that_a_correction_changes(cli, build, tmp_path):
    write_video(tmp_path / "plain.mp4", frames=2)
    write_hdr(tmp_path / "pq.mp4", np.full((32, 32, 3), 20), "pq")
    write_interlaced(tmp_path / "combed.mp4")
    Image.new("RGBA", (32, 32)).save(tmp_path / "clear.png")
    names = ("plain.mp4", "pq.mp4", "combed.mp4", "clear.png")
    manifest = write_csv(tmp_path / "clips.csv", [(name, "x") for name in names])
    words = [f"input={manifest}", "sampling=all", "transform=none", "text.tokenizer=null"]
    words += ["workers=1", "hdr=keep", "deinterlace=false"]
    _, out, _ = cli("build", *words, f"output={tmp_path / 'ds'}")
    assert "mended   1 put on #ffffff\n" in out
    assert meta(by_source(tmp_path / "ds")["pq.mp4"])["colour"] == "pq"

    changes = {"hdr": "tonemap", "deinterlace": True, "background": [0, 90, 0]}
    counts = build(None, output=tmp_path / "ds", workers=1, **changes)
    assert (counts["records"]["built"], counts["records"]["reused"]) == (3, 1)
    samples = by_source(tmp_path / "ds")
    assert meta(samples["pq.mp4"])["corrections"] == ["tone-mapped from pq"]
    assert np.abs(pictures(samples["pq.mp4"]) - 255 * (20 / 203) ** (1 / 2.4)).max() < 3
    assert np.abs(pictures(samples["clear.png"]) - [0, 90, 0]).max() < 3
