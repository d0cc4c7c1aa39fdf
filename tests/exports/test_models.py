"""What an export needs and says for a model and a trainer together, and the colours it writes."""

import importlib
import io
import json
import shlex
from pathlib import Path
from typing import get_args

import av
import helpers
import numpy as np
import pytest
import yaml
from PIL import Image
from trainers import sources

import clipkiln
from clipkiln.exports import media
from clipkiln.exports.clips.fit import Fit
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.exports.models import known_models
from clipkiln.exports.request import FormatName
from clipkiln.exports.selection import SelectedSample


def checked(recipe, format, shape, *rates):
    module = importlib.import_module(f"clipkiln.exports.formats.{format.replace('-', '_')}")
    config = {"recipe": recipe, "frames": "mp4", "sample_on_read": False}
    rows = [SelectedSample("key", "a.mp4", "train", shape, None)]
    fit = Fit(format, module.FORMAT, rows, config | {"transform": {"name": "buckets"}})
    fit.check_shapes()
    return tuple("\n".join(lines) for lines in fit.report(rates))


def test_recipes_name_only_formats_that_exist():
    named = {format for model in known_models().values() for format in model.trainers}
    assert {"ai-toolkit", "simpletuner"} < named < set(get_args(FormatName))


@pytest.mark.parametrize(
    ("recipe", "format", "shape", "rates", "message"),
    [
        ("wan22_5b", "diffusion-pipe", (121, 720, 1280), [24], "multiples of 32"),
        ("wan", "simpletuner", (21, 480, 832), [16], r"8n\+1 .*frames=\[17\]"),
        ("ltx2", "simpletuner", (121, 480, 832), [24], "multiples of 64"),
        ("ltx2", "simpletuner", (121, 448, 832), [15, 24], "one rate.* sampling.fps=24"),
        ("ltx_video", "diffusion-pipe", (121, 448, 832), [30], "sampling.fps=25"),
        ("minimax_h3", "diffusion-pipe", (124, 480, 832), [24], r"17n .*offset=0 .*\[119\]"),
        ("minimax_h3", "musubi", (124, 480, 832), [24], "not known to train MiniMax H3"),
    ],
)
def test_what_a_trainer_would_cut_or_retime_is_refused(recipe, format, shape, rates, message):
    with pytest.raises(Unsuitable, match=message):
        checked(recipe, format, shape, *rates)


def test_only_a_checked_fit_is_claimed():
    lines, _ = checked("t2v", "diffusion-pipe", (21, 720, 1280), 24)
    assert lines.endswith("fit HunyuanVideo, HunyuanVideo 1.5.")
    lines, notes = checked("wan22_5b", "musubi", (121, 704, 1280), 24)
    assert not lines and "not known to train Wan 2.2 5B" in notes
    lines, notes = checked("wan", "musubi", (81, 480, 832), 30)
    assert "fit" not in lines and "wan_train_network" in lines and "sampling.fps=16" in notes
    assert "fit LTX-2" in checked("ltx2", "ai-toolkit", (25, 448, 832), 15, 24)[0]


def test_ai_toolkit_gets_a_dataset_for_each_shape(captioned, tmp_path):
    usage = clipkiln.export(captioned, tmp_path, "ai-toolkit")["usage"]
    assert yaml.safe_load("\n".join(usage)) == {"model": {"arch": "wan21"}}
    datasets = yaml.safe_load((tmp_path / "datasets.yaml").read_text())["datasets"]
    assert sorted(dataset["num_frames"] for dataset in datasets) == [1, 9, 9, 17, 17, 17, 25]
    for dataset in datasets[1:]:
        for path in Path(dataset["folder_path"]).glob("*.mp4"):
            with av.open(str(path)) as container:
                video = container.streams.video[0]
                assert (video.frames, video.average_rate) == (dataset["num_frames"], dataset["fps"])
                assert video.height * video.width <= dataset["resolution"][0] ** 2


def test_simpletuner_gets_a_backend_for_each_shape_with_its_sound(dataset_of, tmp_path):
    usage = clipkiln.export(dataset_of("conditioned"), tmp_path, "simpletuner")["usage"]
    options = dict(word.split("=") for word in shlex.split("\n".join(usage), comments=True))
    clips, text = json.loads(Path(options["--data_backend_config"]).read_text())
    assert (options["--framerate"], text["dataset_type"]) == ("16", "text_embeds")
    assert (clips["resolution"], clips["video"]["num_frames"], clips["crop"]) == (64, 9, False)
    assert clips["audio"] == {"auto_split": True, "sample_rate": 48000, "channels": 2}


@pytest.mark.parametrize("size", [(32, 96), (33, 96)])
def test_colours_are_right_whether_or_not_a_reader_follows_the_tag(tmp_path, size):
    stored = sources.write_bars(tmp_path / "bars.mp4", 2, size).read_bytes()
    meta = {"source": "", "frame_indices": [0, 1], "pts_seconds": [0, 1 / 24], "fps": 24}
    meta |= {"size": size, "colour": "sdr"}

    def error(mp4, follows_tag):
        with av.open(io.BytesIO(mp4)) as container:
            frame = next(container.decode(video=0))
            frame.colorspace = frame.colorspace if follows_tag else 2
            seen = frame.to_ndarray(format="rgb24").astype(int)
        return np.abs(seen - sources.bars(*size))[:, 8::16].max()

    exported = media.video({"mp4": stored}, meta, is_copy=False, takes_cuts=False)
    assert error(stored, False) > 20 and max(error(exported, False), error(exported, True)) <= 4


def test_a_lengthened_clip_keeps_its_frames_and_sound(dataset_of):
    stored = helpers.by_source(dataset_of("conditioned"))["clip0.mp4"]
    mp4 = media.video(stored, helpers.meta(stored), is_copy=False, takes_cuts=False)
    with av.open(io.BytesIO(media.lengthened(mp4, 0.01))) as container:
        assert container.duration / 1e6 == pytest.approx(9 / 16 + 0.01, abs=1e-3)
        assert (container.streams.video[0].frames, container.streams.video[0].average_rate) == (
            9,
            16,
        )
        assert sum(frame.samples for frame in container.decode(audio=0)) == 48000 * 9 // 16


def test_a_deep_depth_map_is_scaled_to_8_bits_and_not_clipped():
    depth, picture, video = np.full((32, 32), 100 * 257, np.uint16), io.BytesIO(), io.BytesIO()
    Image.fromarray(depth).save(picture, "PNG")
    with av.open(video, "w", "mp4") as container:
        stream = container.add_stream("png", 24, height=32, width=32, pix_fmt="gray16be")
        for frame in [*(av.VideoFrame.from_ndarray(depth, "gray16be") for _ in range(2)), None]:
            container.mux(stream.encode(frame))
    meta = {"source": "", "frame_indices": [0, 1], "pts_seconds": [0, 1 / 24], "fps": 24}
    meta |= {"size": (32, 32), "colour": "sdr"}
    still = Image.open(io.BytesIO(media.paired("png", picture.getvalue(), meta)))
    assert still.convert("RGB").getpixel((0, 0)) == (100, 100, 100)
    with av.open(io.BytesIO(media.paired("mp4", video.getvalue(), meta))) as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode()]
        assert container.streams.video[0].codec_context.name == "h264"
    assert np.abs(np.stack(frames) - 100.0).max() <= 2 and len(frames) == 2
