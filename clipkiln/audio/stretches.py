"""Tells real gaps in a sound track from timestamps that only wobble."""

import itertools
import statistics
from collections import deque
from collections.abc import Iterator

from av import AudioFrame

# Matroska rounds times to milliseconds, so a smaller jump is no gap.
_JUMP_SECONDS = 1.2e-3
_MOST_WOBBLE_SECONDS = 0.05
_FRAMES_COMPARED = 16


def with_starts(frames: Iterator[AudioFrame]) -> Iterator[tuple[float, AudioFrame]]:
    """Labels each frame with the moment at which its unbroken stretch of sound begins.

    A frame's lag is its timestamp less the length of all sound before it. Wobble moves the lag
    to and fro, but a gap moves it for good.
    """
    for _, alike in itertools.groupby(frames, _format):
        lagging = _with_lags(alike)
        ahead = deque(itertools.islice(lagging, _FRAMES_COMPARED))
        behind: deque[float] = deque(maxlen=_FRAMES_COMPARED)
        start = usual_lag = 0.0
        while ahead:
            lags, (lag, elapsed, frame) = [entry[0] for entry in ahead], ahead.popleft()
            if not behind or abs(lag - usual_lag) > _MOST_WOBBLE_SECONDS or _jumps(behind, lags):
                usual_lag = statistics.median(
                    other for other in lags if abs(other - lag) < _MOST_WOBBLE_SECONDS
                )
                start = elapsed + usual_lag
                behind.clear()
            behind.append(lag)
            ahead.extend(itertools.islice(lagging, 1))
            yield start, frame


def _format(frame: AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _with_lags(frames: Iterator[AudioFrame]) -> Iterator[tuple[float, float, AudioFrame]]:
    """Yields each frame after its lag and the seconds of sound before it."""
    lag = elapsed = 0.0
    for frame in frames:
        if frame.pts is not None and frame.time_base:
            lag = frame.pts * float(frame.time_base) - elapsed
        yield lag, elapsed, frame
        elapsed += frame.samples / frame.sample_rate


def _jumps(before: deque[float], after: list[float]) -> bool:
    """Whether all the later lags lie on one side of all the earlier ones."""
    if abs(after[0] - before[-1]) <= _JUMP_SECONDS:
        return False
    enough = min(len(before), len(after)) >= _FRAMES_COMPARED // 2
    return enough and max(min(after) - max(before), min(before) - max(after)) > _JUMP_SECONDS
