"""Decides which stretches of sound go with a clip's frames, for building and reading alike."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline, forward_runs

Sound = NDArray[np.int16]
"""Samples, shaped (S, channels)."""
Fill = Callable[[Sound, float], bool]
"""Writes into a silent array what is heard from this second on, and says if there was any."""


def clip_sound(
    fill: Fill, timeline: Timeline, frames: FrameIndices, fps: float, rate: int, channels: int
) -> tuple[Sound, bool]:
    """Returns the sound of `frames` played at `fps`, and whether the source had any for them.

    It starts with the first frame and runs on unbroken. Where the frames start over, so does the
    sound, and a frame that is repeated beyond its time as padding is silent.
    """
    slots = np.round(np.arange(len(frames) + 1) * rate / fps).astype(np.int64)
    sound, heard, first = np.zeros((max(1, slots[-1]), channels), np.int16), False, 0
    for run in forward_runs(frames):
        start, end = float(timeline.pts_seconds[run[0]]), timeline.select(run).end_seconds
        late = start + np.arange(len(run)) / fps > end - TOLERANCE_SECONDS
        padding = np.count_nonzero(late[1:] & (run[:-1] == run[-1]))
        heard |= fill(sound[slots[first] : slots[first + len(run) - padding]], start)
        first += len(run)
    return sound, heard


def paste(target: Sound, piece: Sound, position: int) -> bool:
    """Copies the part of `piece` that falls within `target`, and says whether any does."""
    first, last = max(position, 0), min(position + len(piece), len(target))
    if first < last:
        target[first:last] = piece[first - position : last - position]
    return first < last
