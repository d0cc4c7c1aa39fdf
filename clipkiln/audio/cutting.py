"""Decides which stretches of sound go with a clip's frames, for building and reading alike."""

from collections.abc import Callable

import numpy as np
from av import AudioFrame, AudioResampler
from numpy.typing import NDArray

from clipkiln.video.timeline import (
    RATE_TOLERANCE,
    TOLERANCE_SECONDS,
    FrameIndices,
    Timeline,
    forward_runs,
)

Sound = NDArray[np.int16]
"""Samples, shaped (S, channels)."""
Fill = Callable[[Sound, float], bool]
"""Writes into a silent array what is heard from this second on, and says if there was any."""
_WOBBLE_SECONDS = 0.01
_FITTING_RATE, _SPARE_SAMPLES = 192_000, 64


def clip_sound(
    fill: Fill,
    timeline: Timeline,
    frames: FrameIndices,
    fps: float,
    rate: int,
    channels: int,
    start_seconds: float = 0,
    fitted: bool = True,
) -> tuple[Sound, bool]:
    """Returns the sound of `frames` played at `fps`, and whether the source had any for them.

    It starts with the first frame, or at `start_seconds` if that is later, and runs on unbroken.
    Where the frames start over, so does the sound, and a frame that is repeated beyond its time
    as padding is silent. If `fitted`, it follows frames that play up to 0.2% fast or slow.
    """
    slots = np.round(np.arange(len(frames) + 1) * rate / fps).astype(np.int64)
    sound, heard, first = np.zeros((max(1, slots[-1]), channels), np.int16), False, 0
    for run in forward_runs(frames):
        start, end = float(timeline.pts_seconds[run[0]]), timeline.select(run).end_seconds
        if not first and start_seconds > start + TOLERANCE_SECONDS:
            start = start_seconds
        speed = _speed(timeline, run, fps, start) if fitted else 1
        late = start + np.arange(len(run)) * speed / fps > end - TOLERANCE_SECONDS
        padding = np.count_nonzero(late[1:] & (run[:-1] == run[-1]))
        target = sound[slots[first] : slots[first + len(run) - padding]]
        heard |= fill(target, start) if speed == 1 else _fill_fitted(fill, target, start, speed)
        first += len(run)
    return sound, heard


def _speed(timeline: Timeline, run: FrameIndices, fps: float, start: float) -> float:
    """Returns how much faster than in the source the frames play, where they go one for one."""
    steps, ticks = np.diff(run), int(np.searchsorted(run, run[-1]))
    if not ticks or steps.max() > 1:
        return 1
    played, real = ticks / fps, float(timeline.pts_seconds[run[-1]]) - start
    is_fitted = TOLERANCE_SECONDS < abs(real - played) <= RATE_TOLERANCE * played + _WOBBLE_SECONDS
    return float(np.clip(real / played, 1 - RATE_TOLERANCE, 1 + RATE_TOLERANCE)) if is_fitted else 1


def _fill_fitted(fill: Fill, target: Sound, start: float, speed: float) -> bool:
    """Fills `target` with sound that is played at this speed."""
    count, channels = target.shape
    real = np.zeros((round(count * speed) + _SPARE_SAMPLES, channels), np.int16)
    heard = fill(real, start)
    frame = AudioFrame.from_ndarray(real.reshape(1, -1), "s16", layout(channels))
    frame.sample_rate = round(_FITTING_RATE * speed)  # only the ratio of the two rates matters
    resampler = AudioResampler("s16", layout(channels), _FITTING_RATE)
    pieces = resampler.resample(frame) + resampler.resample(None)
    paste(target, np.concatenate([samples_of(piece) for piece in pieces]), 0)
    return heard


def layout(channels: int) -> str:
    """Names FLAC's speaker layout for this number of channels."""
    return ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")[channels - 1]


def samples_of(frame: AudioFrame) -> Sound:
    """Takes the samples out of a frame whose format is `s16`."""
    sound: Sound = frame.to_ndarray().reshape(frame.samples, -1)  # type: ignore[assignment]
    return sound


def paste(target: Sound, piece: Sound, position: int) -> bool:
    """Copies the part of `piece` that falls within `target`, and says whether any does."""
    first, last = max(position, 0), min(position + len(piece), len(target))
    if first < last:
        target[first:last] = piece[first - position : last - position]
    return first < last
