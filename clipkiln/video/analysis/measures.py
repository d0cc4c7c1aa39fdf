"""What is measured in a source's pictures: cuts, brightness, motion and black borders."""

from collections.abc import Sequence

import numpy as np
from av import VideoFrame
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clipkiln.geometry import CropStep, Geometry
from clipkiln.util.heartbeat import beat
from clipkiln.video.analysis.thumbnails import LUMA, SIDE, Thumbnails
from clipkiln.video.scaler import chain, scale
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

_NEIGHBOURS = 5
_BORDER_FRAMES, _BORDER_SIDE = 4, 640
# A line is border if it is this dark on average, and has no pixel brighter than codecs' ringing.
_BLACK_MEAN, _BLACK_PEAK = 10, 64


def find_cuts(thumbnails: Thumbnails, frames: FrameIndices, threshold: float) -> NDArray[np.bool_]:
    """Marks which of `frames` open a new scene. The frames between them are analysed too."""
    every = np.arange(frames[0], frames[-1] + 1)
    detector = chain(f"video_size={SIDE}x{SIDE}:pix_fmt=rgb24", "scdet=threshold=100")
    changes = []
    for pictures in thumbnails.chunks(every):
        beat()
        for picture in pictures:
            detector.vpush(VideoFrame.from_ndarray(picture, format="rgb24"))
            changes.append(float(detector.vpull().metadata["lavfi.scd.mafd"]))
    # scdet's own score compares a change with the one before it only, and so misses the end of a
    # one-frame shot. The fourth largest change around passes over this cut and two others.
    around = sliding_window_view(np.pad(changes, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    scenes = np.cumsum(changes - np.sort(around)[:, -4] >= threshold)
    return np.asarray(np.diff(scenes[frames - frames[0]], prepend=0), np.bool_)


def score(thumbnails: Thumbnails, frames: FrameIndices) -> dict[str, float]:
    """Measures brightness (mean luma) and motion (its mean change per frame), from 0 to 255."""
    frames = np.unique(frames)  # the repeats that pad a short clip are not stillness
    brightness = motion = 0.0
    last = np.empty((0, SIDE, SIDE), np.float32)
    for pictures in thumbnails.chunks(frames):
        beat()
        luma = pictures @ LUMA
        brightness += float(luma.sum(dtype=float))
        motion += float(np.abs(np.diff(np.concatenate([last, luma]), axis=0)).sum(dtype=float))
        last = luma[-1:]
    scores = {"brightness": brightness / len(frames)}
    if len(frames) > 1:
        scores["motion"] = motion / (len(frames) - 1)
    return {name: round(total / SIDE**2, 3) for name, total in scores.items()}


def find_pictures(
    source: Source, thumbnails: Thumbnails, clips: Sequence[FrameIndices]
) -> list[CropStep]:
    """Finds each clip's picture: the box inside the black borders that its frames share."""
    height, width = source.timeline.size
    shrink = min(1.0, _BORDER_SIDE / max(height, width))
    small = (max(1, round(height * shrink)), max(1, round(width * shrink)))
    geometry = Geometry((height, width)).resize(*small, "pillow_box")
    looked_at = [clip[np.linspace(0, len(clip) - 1, _BORDER_FRAMES, dtype=int)] for clip in clips]
    lit = {}
    for index, frame in thumbnails.decode(np.unique(looked_at)):
        luma = scale(frame, source.orientation, geometry, "rgb24").to_ndarray() @ LUMA
        lit[index] = [(luma.mean(a) > _BLACK_MEAN) | (luma.max(a) > _BLACK_PEAK) for a in (1, 0)]
    boxes = []
    for frames in looked_at:
        (top, bottom), (left, right) = (
            _extent(np.any([lit[index][axis] for index in frames.tolist()], axis=0), side)
            for axis, side in enumerate((height, width))
        )
        boxes.append(CropStep(top, left, bottom - top, right - left))
    return boxes


def _extent(lit: NDArray[np.bool_], side: int) -> tuple[int, int]:
    """Returns where the picture begins and ends along one axis, which has `side` pixels."""
    lines = np.flatnonzero(lit)
    if not len(lines) or lines[-1] - lines[0] < len(lit) / 4:
        return 0, side  # a dark scene, not a framed one
    first, last = int(lines[0]), int(lines[-1]) + 1
    if len(lit) < side:  # a shrunken line at the edge may be part border
        first, last = first + 1 if first else 0, last - 1 if last < len(lit) else last
    begin, end = -(-first * side // len(lit)), last * side // len(lit)
    return (begin, end) if begin < end else (0, side)
