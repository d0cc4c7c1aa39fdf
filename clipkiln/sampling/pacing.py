"""Gives a sampler's clips their frame rate, so that none stutters or drifts from its sound."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from clipkiln.errors import Filtered
from clipkiln.sampling.base import HasRate, Sampler
from clipkiln.sampling.cadence import Cadence, split_holds, steady_cadence, usual_length
from clipkiln.sampling.grids import All, FixedLength, Tile
from clipkiln.sampling.uniform import Uniform
from clipkiln.video.timeline import FrameIndices, Timeline, forward_runs

_MOST_DRIFT_SECONDS = 0.04
"""Sound that is further than this from its picture is out of step."""
_SLOWEST_MOTION_FPS, _FEWEST_MOTION_FRAMES = 5, 4
"""A part of a variable-rate recording that has less than either is held pictures, not motion."""
_FASTEST_RETIMING_FPS = 120


@dataclass(frozen=True)
class Choice:
    """One clip's frames, as positions in the timeline that was sampled."""

    frames: FrameIndices
    fps: float | None = None
    """None if the frames' own times decide the rate."""
    start_seconds: float | None = None
    """Set if the frames stand for even ticks from this moment, and not for their own times."""
    corrections: tuple[str, ...] = ()
    refusal: Filtered | None = None

    def times(self, timeline: Timeline) -> NDArray[np.float64]:
        if self.start_seconds is None or self.fps is None:
            return timeline.pts_seconds[self.frames]
        return self.start_seconds + np.arange(len(self.frames)) / self.fps


def paced_clips(
    sampler: Sampler, timeline: Timeline, rng: Generator, with_sound: bool
) -> Iterator[Choice]:
    """Runs the sampler. `with_sound` says that the clips must keep in step with their sound."""
    fps = playing_fps(sampler, timeline)
    sampled, pictures = timeline, np.arange(len(timeline))
    if with_sound and fps and isinstance(sampler, Tile):  # a tile may start in mid-picture
        sampled, pictures = split_holds(timeline, fps)
    drawing = sampler
    if isinstance(sampler, All) and sampler.slower == "keep":  # at one rate for all its scenes
        drawing = replace(sampler, fps=fps, slower="repeat")
    for chosen in map(np.asarray, drawing.sample(sampled, rng)):
        if not len(chosen) or chosen.min() < 0 or chosen.max() >= len(sampled):
            raise IndexError(f"{sampler} chose {chosen} among {len(sampled)} frames")
        choice, start = Choice(pictures[chosen], fps), float(sampled.pts_seconds[chosen[0]])
        if start > timeline.pts_seconds[choice.frames[0]]:
            choice = replace(choice, start_seconds=start)
        if not isinstance(sampler, All):
            yield choice
        elif fps:
            yield _without_stutter(sampler, timeline, choice, fps)
        else:
            keeps_count = isinstance(sampler, FixedLength)
            yield in_step(timeline, choice.frames, keeps_count) if with_sound else choice


def playing_fps(sampler: Sampler, timeline: Timeline) -> float | None:
    """Returns the frame rate that the sampler gives its clips of this timeline, if it sets one."""
    if isinstance(sampler, All):
        return sampler.rate(timeline)
    return (
        sampler.fps if isinstance(sampler, HasRate) and not isinstance(sampler, Uniform) else None
    )


def _without_stutter(sampler: All, timeline: Timeline, choice: Choice, fps: float) -> Choice:
    """Applies `slower` to a clip whose own rate is below the sampler's."""
    run = forward_runs(choice.frames)[0]
    if fps != sampler.fps and len(run) > 1 and np.all(np.diff(run) == 1):
        return replace(choice, fps=timeline.playing_rate(run))
    if sampler.slower == "repeat" or len(run) == len(np.unique(run)):
        return choice
    own = timeline.select(np.arange(run[0], run[-1] + 1))
    cadence = steady_cadence(own)
    if cadence is None or not cadence.is_slower(fps):
        return choice
    if cadence.fps < _SLOWEST_MOTION_FPS or len(own) < _FEWEST_MOTION_FRAMES:
        whole = steady_cadence(timeline)
        if whole is None or not whole.is_slower(fps):
            return choice
    keeps_count = isinstance(sampler, FixedLength) and sampler.short != "keep"
    if sampler.slower == "keep" and not keeps_count:
        return Choice(run[0] + cadence.frames(), cadence.fps)
    keeping = "sampling.slower=keep" + (" sampling.short=keep" * (sampler.slower == "keep"))
    refusal = Filtered(
        "too_slow",
        f"it runs at {cadence.fps:.5g} fps, and repeating frames to reach {fps:.5g} would make it "
        f"stutter. Set {keeping} to store it at its own rate, or sampling.slower=repeat.",
    )
    return replace(choice, refusal=refusal)


def in_step(timeline: Timeline, frames: FrameIndices, keeps_count: bool) -> Choice:
    """Retimes a clip whose frames, if played evenly, would drift from its sound.

    The clip takes the rate of its quicker frames, and the slower ones are shown for longer.
    """
    if len(frames) < 2 or np.diff(frames).min() < 1:
        return Choice(frames)
    own, fps = timeline.select(frames), timeline.playing_rate(frames)
    times = own.pts_seconds
    if not keeps_count:  # the clip also lasts for as long as its last picture is held
        times = np.append(times, max(own.end_seconds, times[-1] + 1 / fps))
    drift = np.abs(times - times[0] - np.arange(len(times)) / fps).max()
    if drift <= max(_MOST_DRIFT_SECONDS, 0.5 / fps):
        return Choice(frames)
    cadence = Cadence.around(usual_length(own, rank=0.25), own)
    fps = max(fps, min(cadence.fps, _FASTEST_RETIMING_FPS))
    ticks = np.arange(len(frames) if keeps_count else max(1, round(own.duration_seconds * fps)))
    # Each tick takes the frame on screen just before its middle, so that wobble repeats none.
    shown = timeline.shown_at(times[0] + (ticks + 0.4 * min(1, fps * usual_length(timeline))) / fps)
    return Choice(shown.clip(frames[0], frames[-1]), fps, float(times[0]), ("retimed",))
