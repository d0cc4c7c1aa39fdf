"""Finds what was laid over a source's picture: subtitles, captions and logos.

One frame of every few seconds is examined. Logos are shared with all clips near those frames. Text
is shared with the clips whose maps of sharpness show hard edges in the same place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from clipkiln.util.heartbeat import beat
from clipkiln.video.analysis.boxes import cells_of, covered_share, grown, hull, overlap
from clipkiln.video.analysis.graphics import MOST_IN_FOOTAGE, graphic_shares
from clipkiln.video.analysis.lettering import find_text
from clipkiln.video.analysis.logos import Look, edges_of, find_logos, unlike
from clipkiln.video.analysis.signs import Sample, is_overlay, is_subtitle
from clipkiln.video.analysis.thumbnails import LUMA, SIDE, Box, Thumbnails
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

REVISION = 1
"""Raise this when a change finds other overlays, so that clips are examined again."""

_PIXELS = 512 * 288
_SAMPLE_SECONDS, _LEAST_SAMPLES, _PARTNER_SECONDS = 2.5, 3, 0.25
# Samples are compared with each other in groups, which bounds the memory for a long source.
_GROUP_SAMPLES, _ENOUGH_PICTURES = 24, 6
_STRONG = 80  # in a sharpness map, where it stands for a Laplacian of 100
# Text shows where a frame's map has this share of the values that it had where text was seen.
_LEAST_SHARPNESS = 0.75
_MARGIN = 0.006


@dataclass
class _Zone:
    """A place in which text was seen, and the frames in which it was."""

    box: Box
    holds_subtitles: bool
    frames: list[int] = field(default_factory=list)


def find_overlays(
    source: Source, thumbnails: Thumbnails, clips: Sequence[FrameIndices]
) -> list[list[Box]]:
    """Returns, for each clip, the boxes of the overlays that show in any of its frames.

    Give all clips of the source at once: the more scenes they cover, the better a logo shows.
    """
    if not clips:
        return []
    frames = np.unique(np.concatenate(clips))
    thumbnails.load(frames)
    windows = _windows(frames, source.timeline.pts_seconds)
    shown: list[tuple[Box, FrameIndices]] = []
    zones: list[_Zone] = []
    views: list[Look] = []
    for numbers in np.array_split(np.arange(len(windows)), -(-len(windows) // _GROUP_SAMPLES)):
        group = [windows[number] for number in numbers]
        samples = list(_samples(thumbnails, group))
        moments = unlike([sample.look for sample in samples], Look.has_edges_of)
        own = unlike(moments, Look.has_view_of)
        # Within one long shot, earlier pictures help to show a logo.
        views = unlike(own + views, Look.has_view_of)[: max(len(own), _ENOUGH_PICTURES)]
        logos = find_logos(views, moments)
        parts, only_one_view = list(logos), len(views) == len(moments) == 1
        for sample in samples:
            for box in sample.texts:
                if covered_share(logos, box) > 0.5:
                    parts.append(box)
                elif is_overlay(box, sample, samples, only_one_view):
                    _note(zones, box, sample.frame)
        shown += [(box, np.concatenate(group)) for box in _merged(parts)]
    for zone in zones:
        shown.append((grown(zone.box, _MARGIN, _MARGIN), _frames_showing(zone, thumbnails, frames)))

    found: list[list[Box]] = [[] for _ in clips]
    firsts, lasts = np.array([(clip.min(), clip.max()) for clip in clips]).T
    for box, where in shown:
        for number in np.flatnonzero(
            where.searchsorted(firsts) <= where.searchsorted(lasts + 1) - 1
        ):
            found[number].append(box)
    return found


def _windows(frames: FrameIndices, seconds: NDArray[np.float64]) -> list[FrameIndices]:
    """Splits the frames into stretches of a few seconds. A long gap counts as one stretch."""
    gaps = np.diff(seconds[frames], prepend=seconds[frames[0]])
    elapsed = np.cumsum(gaps.clip(max=_SAMPLE_SECONDS))
    count = max(_LEAST_SAMPLES, round(elapsed[-1] / _SAMPLE_SECONDS))
    bounds = elapsed.searchsorted(np.linspace(0, elapsed[-1], count + 1)[1:-1])
    return [window for window in np.split(frames, bounds) if len(window)]


def _samples(thumbnails: Thumbnails, windows: Sequence[FrameIndices]) -> Iterator[Sample]:
    """Examines, in each window, the frame of footage that has the most hard edges."""
    timeline, chosen, footage = thumbnails.timeline, [], []
    for window in windows:
        frames = window[np.linspace(0, len(window) - 1, 10, dtype=int)[1:-1]]
        maps = next(thumbnails.sharpness_maps(frames))
        is_footage = graphic_shares(next(thumbnails.chunks(frames)) @ LUMA, maps) < MOST_IN_FOOTAGE
        best = np.argmax(is_footage * SIDE**2 + (maps > _STRONG).sum(axis=(1, 2)))
        frame = frames[best]
        footage.append(bool(is_footage[best]))
        moments = timeline.pts_seconds[frame] + np.array([-1, 1]) * _PARTNER_SECONDS
        chosen.append([frame, *timeline.shown_at(moments).clip(0)])
    shrink = np.sqrt(_PIXELS / np.prod(timeline.size))
    height, width = (32 * max(1, round(side * shrink / 32)) for side in timeline.size)
    pictures = dict(thumbnails.pictures(np.array(chosen), (height, width)))
    for (frame, *partners), shows_footage in zip(chosen, footage, strict=True):
        beat()
        others = [edges_of(pictures[partner]) for partner in partners]
        picture = pictures[frame]
        yield Sample(int(frame), Look.of(picture), find_text(picture), others, shows_footage)


def _note(zones: list[_Zone], box: Box, frame: int) -> None:
    """Adds a line of text to the zone of its kind in which it lies, or to a new one."""
    for zone in zones:
        same_line = zone.box[1] < (box[1] + box[3]) / 2 < zone.box[3]
        if zone.holds_subtitles == is_subtitle(box) and same_line and overlap(zone.box, box):
            break
    else:
        zones.append(zone := _Zone(box, is_subtitle(box)))
    zone.box = hull([zone.box, box])
    zone.frames.append(frame)


def _merged(boxes: Sequence[Box]) -> list[Box]:
    merged: list[Box] = []
    for box in boxes:
        touching = [other for other in merged if overlap(box, other)]
        merged = [*(other for other in merged if other not in touching), hull([box, *touching])]
    return merged


def _frames_showing(zone: _Zone, thumbnails: Thumbnails, frames: FrameIndices) -> FrameIndices:
    """Subtitles are looked for in all frames, and other text near those in which it was seen."""
    if not zone.holds_subtitles:
        seconds, reach = thumbnails.timeline.pts_seconds, 2 * _SAMPLE_SECONDS
        seen, times = seconds[zone.frames], seconds[frames]
        frames = frames[seen.searchsorted(times - reach) < seen.searchsorted(times + reach)]
    values = []
    for maps in thumbnails.sharpness_maps(frames):
        part = np.sort(maps[:, *cells_of(zone.box, (SIDE, SIDE))].reshape(len(maps), -1))
        values.append(part[:, -2:].min(axis=1))  # the second largest
    sharpness = np.concatenate(values)
    least = _LEAST_SHARPNESS * np.median(sharpness[frames.searchsorted(zone.frames)])
    return np.union1d(frames[sharpness >= least], zone.frames)
