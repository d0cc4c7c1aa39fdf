"""Each score that needs no model finds its defect, and is not misled by the others."""

import av
import numpy as np
import pytest
from footage import real_frames, thumbnails_of
from helpers import write_frames
from PIL import Image, ImageDraw, ImageFont
from places import needs_real
from scipy.ndimage import gaussian_filter

from clipkiln.video.analysis import thumbnails as storage
from clipkiln.video.analysis.graphics import MOST_IN_FOOTAGE
from clipkiln.video.analysis.measures import MEASURES, score

REAL_CLIPS = ["01_dog.mp4", "03_blocks.mp4", "test.mp4"]


@pytest.fixture(params=["generated", *(pytest.param(n, marks=needs_real) for n in REAL_CLIPS)])
def clip(request):
    """24 frames in which something moves."""
    if request.param != "generated":
        return real_frames(request.param)[60:84]
    cells = np.random.default_rng(0).integers(30, 220, (12, 30, 3), np.uint8)
    wide = cells.repeat(8, axis=0).repeat(8, axis=1)
    return np.stack([wide[:, start : start + 160] for start in range(24)])


@pytest.fixture
def measure(tmp_path):
    def measure(frames, name, step=1, part=(0, 0, 1, 1), **options):
        pictures = np.ascontiguousarray(np.clip(frames, 0, 255), np.uint8)
        with thumbnails_of(write_frames(tmp_path / "v.mp4", pictures, **options)) as thumbnails:
            return score(thumbnails, np.arange(0, len(frames), step), [name], part)[name]

    return measure


def test_blur_lowers_sharpness_even_between_black_bars(clip, measure):
    clip = clip[:4]
    soft, blurred = (gaussian_filter(clip, (0, sigma, sigma, 0)) for sigma in (1, 3))
    sharp, less, least = (measure(frames, "sharpness") for frames in (clip, soft, blurred))
    assert sharp > 1.5 * less > 3 * least
    assert measure(np.pad(blurred, [(0, 0), (12, 12), (0, 0), (0, 0)]), "sharpness") < less


def test_noise_and_flicker_raise_motion_but_not_movement(clip, measure):
    rng, still = np.random.default_rng(0), clip[:1].repeat(len(clip), axis=0)
    noisy = still + rng.normal(0, 12, still.shape)
    flickering = still * rng.uniform(0.75, 1.2, (len(still), 1, 1, 1))
    assert measure(clip, "movement") > 2
    for frames in (noisy, flickering):
        assert measure(frames, "motion") > 1
        assert measure(frames, "movement") < 0.5


@pytest.mark.parametrize(("percent_a_second", "step"), [(5, 1), (15, 1), (15, 4), (60, 1)])
def test_movement_is_the_speed_of_a_pan(measure, percent_a_second, step):
    wide = texture((96, 320))
    lefts = np.arange(24) / 24 * 160 * percent_a_second / 100
    frames = [wide.resize((160, 96), box=(left, 0, left + 160, 96)) for left in lefts]
    assert measure(np.array(frames), "movement", step) == pytest.approx(percent_a_second, rel=0.25)


def test_frozen_is_the_share_of_repeated_frames(clip, measure):
    numbers = np.arange(len(clip))
    assert measure(clip, "frozen") < 0.1
    assert measure(clip[numbers * 0], "frozen") == 1
    assert measure(clip[numbers // 2 * 2], "frozen") == pytest.approx(12 / 23, abs=0.1)
    assert measure(clip[numbers.clip(max=17)], "frozen") == pytest.approx(6 / 23, abs=0.1)


def test_scores_depend_on_neither_padding_nor_chunks(shot, tmp_path, monkeypatch):
    with thumbnails_of(write_frames(tmp_path / "v.mp4", shot(1, 9))) as thumbnails:
        whole = score(thumbnails, np.arange(9), MEASURES)
        monkeypatch.setattr(storage, "_CHUNK_FRAMES", 4)
        assert score(thumbnails, np.arange(16).clip(max=8), MEASURES) == whole
        still = score(thumbnails, np.zeros(4, int), MEASURES)
        assert set(still) == {"brightness", "sharpness", "graphic"}


def test_sharpness_is_the_same_in_rgb_and_yuv(clip, measure):
    in_rgb = measure(clip[:2], "sharpness", lossless=True)
    assert measure(clip[:2], "sharpness") == pytest.approx(in_rgb, rel=0.1)


def texture(size, seed=0):
    levels = gaussian_filter(np.random.default_rng(seed).normal(128, 400, size), 3)
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8)).convert("RGB")


def test_a_part_is_scored_as_if_it_were_the_whole_picture(tmp_path):
    wide = np.array(texture((96, 120)))
    moving = np.stack([wide[:, left : left + 96] for left in range(12)])
    beside_grey = np.pad(moving, [(0, 0), (0, 0), (96, 0), (0, 0)], constant_values=40)
    frames = np.arange(12)
    with thumbnails_of(write_frames(tmp_path / "alone.mp4", moving)) as thumbnails:
        alone = score(thumbnails, frames, MEASURES)
    with thumbnails_of(write_frames(tmp_path / "both.mp4", beside_grey)) as thumbnails:
        left = score(thumbnails, frames, MEASURES, (0, 0, 0.45, 1))
        right = score(thumbnails, frames, MEASURES, (0.5, 0, 1, 1))
        sliver = score(thumbnails, frames, MEASURES, (0.2, 0.999, 0.201, 1))
    assert right.pop("camera") == alone.pop("camera") == "pan_right"
    assert right == pytest.approx(alone, rel=0.2, abs=0.1)
    blank = {"sharpness": 0, "motion": 0, "movement": 0, "frozen": 1, "camera": "static"}
    assert left == sliver == pytest.approx(blank | {"brightness": 40, "graphic": 1}, abs=0.9)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_part_is_a_part_of_the_upright_picture(tmp_path, degrees, mirrored):
    picture = np.zeros((48, 48, 3), np.uint8)
    picture[2:22, 2:22] = np.random.default_rng(0).integers(100, 255, (20, 20, 1))
    with av.open(str(tmp_path / "v.mp4"), "w") as container:
        stream = container.add_stream("libx264", 24, {"crf": "0"}, width=48, height=48)
        stream.set_display_rotation(degrees, hflip=mirrored)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(picture)), *stream.encode(None)])
    quarters = [(x, y, x + 0.5, y + 0.5) for x in (0, 0.5) for y in (0, 0.5)]
    with thumbnails_of(tmp_path / "v.mp4") as thumbnails:
        scores = [score(thumbnails, np.arange(1), MEASURES, part) for part in quarters]
    lit = [values["brightness"] > 50 for values in scores]
    assert sum(lit) == 1 and [values["sharpness"] > 50 for values in scores] == lit


def test_hdr_is_scored_after_tone_mapping(tmp_path):
    """BT.2408 puts a grey card at 38% of the PQ signal and 26 nits, beside a white of 203."""
    with av.open(str(tmp_path / "v.mp4"), "w") as container:
        stream = container.add_stream("libx264", 24, {"crf": "0"}, width=48, height=48)
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 16, 9
        grey = av.VideoFrame.from_ndarray(np.full((48, 48, 3), round(0.38 * 255), np.uint8))
        container.mux([*stream.encode(grey), *stream.encode(None)])
    with thumbnails_of(tmp_path / "v.mp4") as thumbnails:
        brightness = score(thumbnails, np.arange(1), ["brightness"])["brightness"]
    assert brightness == pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=3)


# How the view's left, top, right and bottom move over the scene, in pixels a frame.
VIEWS = {
    "static": (0, 0, 0, 0), "pan_left": (-1, 0, -1, 0), "pan_right": (4, 0, 4, 0),
    "tilt_up": (0, -0.2, 0, -0.2), "tilt_down": (0, 1, 0, 1), "zoom_in": (0.5, 0.3, -0.5, -0.3),
    "zoom_out": (-0.5, -0.3, 0.5, 0.3), "mixed": (1, 0.6, 1, 0.6),
}  # fmt: skip


@pytest.mark.parametrize("name", VIEWS)
def test_camera_names_the_motion_of_the_view_and_not_of_the_subject(measure, name):
    scene, subject, frames = texture((160, 280)), texture((56, 50), seed=1), []
    for number in range(16):
        box = np.array([30, 30, 190, 126]) + number * np.array(VIEWS[name])
        frames.append(scene.resize((160, 96), box=tuple(box)))
        frames[-1].paste(subject, (30 + 3 * number, 24))
    assert measure(np.array(frames), "camera") == name


def test_footage_is_no_graphic_even_in_the_dark(measure):
    picture = np.array(texture((96, 160)))[None]
    assert max(measure(picture, "graphic"), measure(picture // 6, "graphic")) < MOST_IN_FOOTAGE


@pytest.mark.parametrize(("top", "bottom", "ink"), [(0, 0, "white"), (250, 180, "navy")])
def test_lettering_on_a_plain_or_graded_ground_is_a_graphic(measure, top, bottom, ink):
    ground = np.linspace(top, bottom, 180, dtype=np.uint8)[:, None].repeat(320, axis=1)
    card = Image.fromarray(ground).convert("RGB")
    ImageDraw.Draw(card).text((60, 50), "Chapter one\nThe harbour", ink, ImageFont.load_default(30))
    assert measure(np.array(card)[None], "graphic") > MOST_IN_FOOTAGE
