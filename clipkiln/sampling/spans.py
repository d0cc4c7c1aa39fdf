"""Gives a clip its part of a video's annotated segments."""

from collections.abc import Sequence
from typing import Any

from clipkiln.video.timeline import TOLERANCE_SECONDS


def own_segments(
    segments: Sequence[dict[str, Any]], pts_seconds: Sequence[float], fps: float
) -> list[dict[str, Any]]:
    """Cuts segments to the clip whose frames have these times, and counts from its first frame.

    The last frame lasts as long as the others do on average, or if it is the only one, 1 / `fps`.
    """
    first, gaps = min(pts_seconds), len(set(pts_seconds)) - 1
    length = (max(pts_seconds) - first) * (gaps + 1) / gaps if gaps else 1 / fps
    own = []
    for segment in segments:
        start, end = segment["start"] - first, segment["end"] - first
        if start < length - TOLERANCE_SECONDS and (end > TOLERANCE_SECONDS or start >= 0):
            span = {"start": round(max(start, 0.0), 6), "end": round(min(end, length), 6)}
            own.append(segment | span)
    return own
