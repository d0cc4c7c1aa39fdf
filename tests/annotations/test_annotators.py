"""A user's own annotators: what they are shown, and what is never asked twice."""

import shutil
import uuid

import av
import msgspec
import numpy as np
import pytest
from helpers import by_source, meta, write_csv, write_frames

import clipkiln
from clipkiln.errors import UsageError


def write_tone(path, loudness):
    """Two seconds of grey at 8 fps. Its sound has each second's `loudness`."""
    with av.open(str(path), "w") as file:
        video, audio = file.add_stream("ffv1", 8), file.add_stream("pcm_s16le", 8000, layout="mono")
        video.width = video.height = 16
        for _ in range(16):
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.full((16, 16, 3), 99, np.uint8))))
        wave = np.sin(np.arange(16000) * 2 * np.pi / 40) * np.repeat(loudness, 8000)
        sound = av.AudioFrame.from_ndarray(np.int16([wave * 32767]), "s16", "mono")
        sound.sample_rate, sound.pts = 8000, 0
        file.mux([*audio.encode(sound), *audio.encode(None), *video.encode(None)])


def test_an_annotator_hears_its_clip_and_its_columns_serve_everywhere(build, tmp_path):
    write_tone(tmp_path / "a.mkv", [0.2, 0.8])
    ds = tmp_path / "ds"
    build(
        input=write_csv(tmp_path / "clips.csv", [("a.mkv", "a tone")]), output=ds,
        sampling={"name": "tile", "num_frames": 8}, transform="none",
        audio={"rate": 8000, "channels": 1}, annotators=[{"_target_": "annotators.Peak"}],
        text__template="{caption}, {level}", filter__where="peak > 0.5",
    )  # fmt: skip
    quiet, loud = clipkiln.clips(ds).to_pylist()
    assert (quiet["kept"], quiet["reason"], quiet["level"]) == (False, "where", "quiet")
    assert (quiet["peak"], loud["peak"], loud["heard"]) == pytest.approx((0.2, 0.8, 1), abs=0.01)
    assert by_source(ds)["a.mkv"]["txt"] == b"a tone, loud" == loud["caption"].encode()
    assert len(clipkiln.Dataset(ds, where="level = 'loud' AND start = 1")) == 1
    with pytest.raises(UsageError, match=r"'levle' that text.template names.* level,"):
        build(None, output=ds, text__template="{levle}")


@pytest.fixture
def striped(tmp_path):
    """A blue picture of 48x96 whose left quarter is red."""
    picture = np.zeros((48, 96, 3), np.uint8)
    picture[:, :24, 0] = picture[:, 24:, 2] = 255
    write_frames(tmp_path / "a.mp4", [picture] * 4, lossless=True)
    return {
        "input": write_csv(tmp_path / "clips.csv", [("a.mp4", "two words")]),
        "output": tmp_path / "ds",
        "sampling.num_frames": 4,
    }


def test_an_annotator_sees_the_stored_part_and_another_size_asks_nothing(build, striped, tmp_path):
    log = tmp_path / "log"
    striped["annotators"] = [{"_target_": "annotators.Redness", "log": str(log)}]

    def seen(*steps):
        build(**striped, transform=list(steps))
        extra = meta(by_source(striped["output"])["a.mp4"])["extra"]
        return round(extra["red"], 2), extra["red_left"], len(log.read_text().splitlines())

    assert seen({"name": "short_side", "size": 16}) == (0.25, True, 1)
    assert seen({"name": "center_crop_resize", "size": 16}) == (0, False, 2)
    assert seen({"name": "center_crop_resize", "size": 30}) == (0, False, 2)
    assert seen({"name": "short_side", "size": 16}, "flip") == (0.25, False, 3)
    assert log.read_text().splitlines()[0] == "two words"


def test_answers_about_the_whole_picture_are_kept_where_little_is_cropped(build, striped, server):
    ds = striped["output"]
    striped["captioner"] = {"url": server.url, "model": "seer", "when": "always"}
    build(**striped, transform="none")
    (stored,) = ds.glob("annotations/*/*")
    (key,) = msgspec.msgpack.decode(stored.read_bytes())
    shutil.rmtree(stored.parent), stored.parent.mkdir()
    earlier = stored.with_name(f"{stored.name.partition('.')[0]}.{uuid.uuid4().hex}.msgpack")
    earlier.write_bytes(msgspec.msgpack.encode({key.partition("/")[0]: ["Paid for."]}))

    def crop(width):
        return striped | {"transform": {"name": "center_crop", "size": [48, width]}}

    assert clipkiln.plan(recipe="t2v", **crop(48), text={"tokenizer": None})["requests"] == 1
    build(**crop(90))
    assert by_source(ds)["a.mp4"]["txt"] == b"Paid for." and len(server.asked) == 1


def test_a_films_analysis_is_stored_once(build, shot, tmp_path):
    write_frames(tmp_path / "film.mp4", [*shot(1), *shot(2), *shot(3)])
    ds, scenes = tmp_path / "ds", {"name": "scenes", "num_frames": 12}
    build(
        input=tmp_path / "film.mp4", output=ds, sampling=scenes, scores=["sharpness"],
        transform=["remove_borders"], filter__where="sharpness > 0 AND start < 0.9",
    )  # fmt: skip
    result = build(None, output=ds, filter__where=None, sampling__cut_threshold=7)
    assert (result["samples"], result["decoded_frames"]) == (3, 12)
