"""Subtitles and logos are found in the clips that show them, and a sign is not."""

import contextlib
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import write_frames
from PIL import Image, ImageDraw, ImageFont
from places import REAL, needs_real

from clipkiln.errors import UsageError
from clipkiln.video.analysis import lettering
from clipkiln.video.analysis.boxes import covered_share
from clipkiln.video.analysis.logos import Look, find_logos, unlike
from clipkiln.video.analysis.overlays import find_overlays
from clipkiln.video.analysis.thumbnails import Thumbnails
from clipkiln.video.opening import open_source

needs_detector = pytest.mark.skipif(not find_spec("rapidocr"), reason="needs the extra `overlays`")


def overlays_in(path, clips, scratch):
    with (
        open_source(str(path)) as source,
        contextlib.closing(Thumbnails(source, str(scratch / "small"), lambda: None)) as thumbnails,
    ):
        return find_overlays(source, thumbnails, clips)


def write(picture, place, text):
    """Writes on a picture of 320x180, and returns the text's box in shares."""
    draw, style = ImageDraw.Draw(picture), {"font": ImageFont.load_default(15), "anchor": "mm"}
    draw.text(place, text, "white", stroke_width=1, stroke_fill="black", **style)
    return tuple(np.array(draw.textbbox(place, text, **style)) / (320, 180, 320, 180))


@needs_detector
def test_a_translucent_logo_and_a_subtitle_are_found_and_a_sign_is_not(shot, tmp_path):
    frames = []
    for seed in range(5):
        picture = Image.fromarray(shot(seed, 1, size=(180, 320))[0])
        ImageDraw.Draw(picture, "RGBA").circle((290, 25), 12, outline=(255, 255, 255, 130), width=3)
        if seed == 1:
            sign = write(picture, (100, 80), "FISH MARKET")
        if seed == 3:
            subtitle = write(picture, (160, 160), "We never saw the harbour again")
        frames += [np.array(picture)] * 10
    clips = list(np.arange(50).reshape(5, 10))
    found = overlays_in(write_frames(tmp_path / "v.mp4", frames, fps=4), clips, tmp_path)
    for number, boxes in enumerate(found):
        assert covered_share(boxes, (278 / 320, 13 / 180, 302 / 320, 37 / 180)) > 0.95
        assert covered_share(boxes, subtitle) == pytest.approx(int(number == 3), abs=0.05)
        assert covered_share(boxes, sign) == 0
        assert covered_share(boxes) < 0.12


@needs_detector
def test_a_caption_that_comes_and_goes_before_a_fixed_camera_is_found(tmp_path):
    cells = np.random.default_rng(0).integers(0, 160, (18, 32, 3), np.uint8)
    scene = Image.fromarray(cells).resize((320, 180), Image.BICUBIC)
    sign = write(scene, (220, 60), "FISH MARKET")
    captioned = scene.copy()
    caption = write(captioned, (75, 125), "Harbour master")
    frames = [np.array(scene)] * 8 + [np.array(captioned)] * 8
    path = write_frames(tmp_path / "v.mp4", frames, fps=8)
    before, during = overlays_in(path, [np.arange(8), np.arange(8, 16)], tmp_path)
    assert before == []
    assert covered_share(during, caption) > 0.95 and covered_share(during, sign) == 0


@needs_detector
@needs_real
def test_a_real_logo_is_found_and_a_real_poster_is_not(tmp_path):
    [boxes] = overlays_in(REAL / "videos" / "datajuicer_video1.mp4", [np.arange(200)], tmp_path)
    assert covered_share(boxes, (0.04, 0.05, 0.22, 0.12)) > 0.95
    (tmp_path / "small").unlink()
    assert overlays_in(REAL / "videos" / "v_GGSY1Qvo990.mp4", [np.arange(150)], tmp_path) == [[]]


@needs_detector
@pytest.mark.parametrize(("top", "left", "count"), [(100, 10, 0), (10, 280, 1)])
def test_what_stays_behind_a_moving_subject_is_a_logo_only_in_a_corner(top, left, count):
    rng, looks = np.random.default_rng(0), []
    room = np.full((180, 320, 3), 200, np.uint8)
    room[top : top + 30, left : left + 30] = np.tile([0, 0, 0, 255, 255, 255], 5)[:, None]
    for _ in range(4):
        room[36:130, 64:256] = rng.integers(90, 160, (47, 96, 1)).repeat(2, 0).repeat(2, 1)
        looks.append(Look.of(room))
    views, moments = unlike(looks, Look.has_view_of), unlike(looks, Look.has_edges_of)
    assert (len(views), len(moments), len(find_logos(views, moments))) == (1, 4, count)


def test_without_the_detector_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(lettering, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install .*\[overlays\]"):
        lettering.require_detector()
