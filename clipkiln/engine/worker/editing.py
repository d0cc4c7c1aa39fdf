"""Applies the edits to a clip that is being planned: its remaining frames, and its crop."""

import numpy as np

from clipkiln.annotations.clip_edits import Crop
from clipkiln.annotations.tracks import Span
from clipkiln.geometry import CropStep, Geometry, Size
from clipkiln.video.plans import ClipPlan
from clipkiln.video.pyav import AvSource
from clipkiln.video.source import Source
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline


def frames_within(timeline: Timeline, usable: FrameIndices, seconds: Span) -> FrameIndices:
    """Returns the positions in `usable` of the frames that are on screen only in these seconds."""
    first = int(np.searchsorted(timeline.pts_seconds, seconds[0] - TOLERANCE_SECONDS))
    end = len(timeline)
    if timeline.end_seconds > seconds[1] + TOLERANCE_SECONDS:
        end = int(timeline.shown_at(np.array([seconds[1]]))[0])
    return np.arange(*np.searchsorted(usable, [first, end]))


def cropped(size: Size, crop: Crop | None) -> Geometry:
    """Returns the geometry with which a transform starts."""
    if crop is None:
        return Geometry(size)
    left, right = _pixels(crop[0], crop[2], size[1])
    top, bottom = _pixels(crop[1], crop[3], size[0])
    return Geometry(size).within(CropStep(top, left, bottom - top, right - left))


def _pixels(start: float, end: float, count: int) -> tuple[int, int]:
    first = min(round(start * count), count - 1)
    return first, max(round(end * count), first + 1)


def reach(source: Source, plan: ClipPlan, span: Span, copies: bool) -> Span | None:
    """Returns the seconds that a clip's sound or copied packets cover, if beyond its own span."""
    frames, start = plan.frame_indices, span[0]
    end = max(span[1], start + len(frames) / plan.fps)
    if copies and isinstance(source, AvSource) and source.probe.timed:
        packets, numbers = source.packets_needed(np.unique(frames)), source.probe.packet_numbers
        held = np.flatnonzero((numbers >= packets.start) & (numbers < packets.stop))
        shown = source.timeline.select(held[[0, -1]])
        start, end = min(start, float(shown.pts_seconds[0])), max(end, shown.end_seconds)
    is_beyond = max(span[0] - start, end - span[1]) > TOLERANCE_SECONDS
    return (round(start, 6), round(end, 6)) if is_beyond else None
