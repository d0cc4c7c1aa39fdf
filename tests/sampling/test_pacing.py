"""Clips have one shape and one frame rate, and keep in step with their sound."""

from dataclasses import replace

import numpy as np
import pytest

from clipkiln.sampling import All, Scenes, Tile, Window
from clipkiln.sampling.choosing import Chooser
from clipkiln.video.timeline import Timeline


def of_lengths(lengths, wobble=0.0):
    """Frames that last these seconds, stamped to the millisecond as in Matroska."""
    times = np.cumsum([0, *lengths])
    rate = len(lengths) / times[-1]
    times[1:] += np.random.default_rng(0).uniform(-wobble, wobble, len(lengths))
    return Timeline(times[:-1].round(3), times[-1], np.ones(len(lengths), bool), (48, 80), rate)


def clips(sampler, timeline, seed=0, **settings):
    return Chooser(sampler, [seed], **settings).clips(timeline)


@pytest.mark.parametrize("wobble", [0, 0.004])
@pytest.mark.parametrize(
    ("own", "fps"), [(24 / 1.001, 24), (30 / 1.001, 30), (24, 23.976), (25, 25)]
)
def test_near_rates_go_one_for_one(own, fps, wobble):
    timeline = of_lengths([1 / own] * 3000, wobble)
    tiles = clips(Tile(num_frames=100, fps=fps), timeline)
    assert np.concatenate([tile.frames for tile in tiles]).tolist() == list(range(3000))
    assert {(tile.fps, tile.refusal) for tile in tiles} == {(fps, None)}
    (window,) = clips(Window(num_frames=3000, fps=fps), timeline)
    assert window.frames.tolist() == list(range(3000))


def test_pulldown_flags_do_not_make_a_rate_variable():
    (clip,) = clips(All(fps=24), of_lengths([2 / 59.94, 3 / 59.94] * 50))
    assert clip.frames.tolist() == list(range(100))


@pytest.mark.parametrize("own", [2, 15, 24 / 1.001, 25])
@pytest.mark.parametrize("on_read", [False, True])
def test_a_slower_source_is_filtered_unless_a_setting_accepts_it(own, on_read):
    timeline, sampler = of_lengths([1 / own] * 100), Window(num_frames=49, fps=30, start="first")
    (refused,) = clips(sampler, timeline, on_read=on_read)
    assert refused.refusal.reason == "too_slow" and "sampling.slower=keep" in str(refused.refusal)
    (kept,) = clips(replace(sampler, slower="keep"), timeline)
    assert kept.frames.tolist() == list(range(49)) and kept.fps == pytest.approx(own)
    (repeated,) = clips(replace(sampler, slower="repeat"), timeline)
    assert (repeated.fps, repeated.refusal, repeated.frames[-1]) == (30, None, int(48 / 30 * own))


def test_each_scene_of_a_mixed_film_plays_at_its_own_speed():
    timeline = of_lengths([1 / 30] * 300 + [1 / 15] * 60)
    timeline = replace(timeline, cuts=np.arange(360) == 300)
    sampler = Scenes(num_frames=60, fps=30, short="keep")
    assert [bool(clip.refusal) for clip in clips(sampler, timeline)] == [False] * 5 + [True] * 2
    kept = clips(replace(sampler, slower="keep"), timeline)
    assert [clip.fps for clip in kept] == [30] * 5 + [15] * 2
    assert np.concatenate([clip.frames for clip in kept]).tolist() == list(range(360))


@pytest.mark.parametrize("fps", [16, 30, 30 / 1.001])
def test_a_held_picture_is_shown_for_as_long(fps):
    (clip,) = clips(All(fps=fps), of_lengths([1 / 30] * 30 + [10] + [1 / 30] * 29 + [2]))
    assert clip.refusal is None
    assert np.bincount(clip.frames)[[30, 60]] == pytest.approx([10 * fps, 2 * fps], abs=1)


def test_a_tile_knows_how_far_into_a_held_picture_it_starts():
    timeline = of_lengths([1 / 30] * 30 + [5] + [1 / 30] * 30)
    tiles = clips(Tile(num_frames=16, fps=16), timeline, with_sound=True)
    assert [tile.times(timeline)[0] for tile in tiles] == pytest.approx(range(7), abs=1 / 30)


@pytest.mark.parametrize("sampler", [All(), Tile(num_frames=40), Window(stride=2, num_frames=60)])
def test_with_sound_every_frame_plays_at_its_time(sampler):
    timeline = of_lengths([1 / 30] * 90 + [1 / 15] * 45)
    for clip, silent in zip(
        clips(sampler, timeline, with_sound=True), clips(sampler, timeline), strict=True
    ):
        fps, own = clip.fps or timeline.playing_rate(clip.frames), timeline.pts_seconds[clip.frames]
        late = own[0] + np.arange(len(own)) / fps - own
        assert late.min() > -0.002 and late.max() < 1 / 15
        is_even = silent.frames[-1] <= 90
        assert clip.corrections == (() if is_even else ("retimed",))
        assert len(clip.frames) == (180 if type(sampler) is All else len(silent.frames))


@pytest.mark.parametrize(("own", "count"), [(30, 16), (30, 121), (30 / 1.001, 121)])
def test_a_clip_has_its_own_rate_and_not_the_average(own, count):
    timeline = of_lengths([1 / own] * 330 + [7 / own] + [1 / own] * 23)
    assert timeline.playing_rate(np.arange(count)) == pytest.approx(own, rel=1e-6)


def test_no_clip_crosses_a_change_of_aspect():
    sizes = np.repeat([[48, 80], [80, 48]], [25, 35], axis=0)
    timeline = replace(of_lengths([1 / 25] * 60), sizes=sizes)

    def ends(sampler, seed=0):
        return [(clip.frames[0], clip.frames[-1]) for clip in clips(sampler, timeline, seed)]

    assert ends(All()) == [(0, 24), (25, 59)]
    assert ends(Tile(num_frames=16)) == [(0, 15), (25, 40), (41, 56)]
    assert ends(Tile(num_frames=30)) == [(25, 54)]
    assert len(ends(Tile(num_frames=4, max_clips=3))) == 3
    firsts = {ends(Window(num_frames=20), seed)[0][0] for seed in range(400)}
    assert firsts == {*range(6), *range(25, 41)}
