import numpy as np
import pytest

from clipkiln.errors import Filtered
from clipkiln.sampling import All, Segments, Tile, Uniform, Window
from clipkiln.video.timeline import Timeline


def steady(frames, fps=24, gop=10):
    keys = np.arange(frames) % gop == 0
    return Timeline((np.arange(frames) / fps).round(3), frames / fps, keys, (8, 8), fps)


def clips(sampler, timeline, seed=0):
    return [clip.tolist() for clip in sampler.sample(timeline, np.random.default_rng(seed))]


@pytest.mark.parametrize(
    ("sampler", "frames", "expected"),
    [
        (Window(num_frames=49), 49, [list(range(49))]),
        (Window(num_frames=49, fps=24), 49, [list(range(49))]),
        (Window(num_frames=3, stride=2, start="center"), 11, [[3, 5, 7]]),
        (Window(num_frames=3, fps=8, start="first"), 30, [[0, 3, 6]]),
        (Window(num_frames=4, fps=48, start="first"), 2, [[0, 0, 1, 1]]),
        (Window(num_frames=5, stride=2, short="loop"), 5, [[0, 2, 4, 1, 3]]),
        (Window(num_frames=5, stride=2, short="pad"), 6, [[0, 2, 4, 5, 5]]),
        (Window(num_frames=5, stride=2, short="keep"), 6, [[0, 2, 4]]),
        (Window(num_frames=5, fps=12, short="loop"), 6, [[0, 2, 4, 0, 2]]),
        (Window(num_frames=5, fps=12, short="pad"), 6, [[0, 2, 4, 5, 5]]),
        (Tile(num_frames=2, stride=3), 10, [[0, 3], [6, 9]]),
        (Tile(num_frames=2, stride=3), 9, [[0, 3]]),
        (Tile(num_frames=2, fps=6), 17, [[0, 4], [8, 12]]),
        (Tile(num_frames=3, overlap=1), 8, [[0, 1, 2], [2, 3, 4], [4, 5, 6]]),
        (Uniform(num_frames=4), 100, [[0, 33, 66, 99]]),
        (Uniform(num_frames=4), 2, [[0, 0, 1, 1]]),
        (Uniform(num_frames=1), 9, [[4]]),
        (Uniform(fps=2), 49, [[0, 16, 32, 48]]),
        (Uniform(fps=2, max_frames=3), 241, [[0, 120, 240]]),
        (Uniform(fps=99), 3, [[0, 1, 2]]),
        (Segments(num_segments=2, num_clips=2), 16, [[2, 10], [6, 14]]),
        # These three are what MMAction2's SampleFrames gives in test mode.
        (Window(num_frames=2, stride=2, num_clips=5), 13, [[n, n + 2] for n in (0, 2, 5, 8, 10)]),
        (Window(num_frames=1, num_clips=3), 10, [[1], [5], [8]]),
        (Window(num_frames=3, stride=2, num_clips=2, short="loop"), 3, [[0, 2, 1]] * 2),
        (All(stride=4), 9, [[0, 4, 8]]),
        (All(fps=8), 9, [[0, 3, 6]]),
    ],
)
def test_frames(sampler, frames, expected):
    assert clips(sampler, steady(frames)) == expected


@pytest.mark.parametrize(
    ("start", "firsts"), [("random", set(range(22))), ("keyframe", {0, 10, 20})]
)
def test_every_start_is_drawn(start, firsts):
    sampler = Window(num_frames=4, stride=3, start=start)
    assert {clips(sampler, steady(31), seed)[0][0] for seed in range(300)} == firsts


def test_fps_goes_by_time_not_by_position():
    timeline = Timeline(np.array([0, 0.1, 0.2, 0.3, 1.0, 2.0]), 3.0, np.ones(6, bool), (8, 8), 2)
    assert clips(All(fps=2), timeline) == [[0, 3, 4, 4, 5, 5]]
    assert clips(Uniform(num_frames=3), timeline) == [[0, 4, 5]]


def test_a_short_video_is_told_what_it_lacks():
    with pytest.raises(Filtered, match="has 30 frames, but 16 frames at stride 3 need 46"):
        clips(Window(stride=3), steady(30))
