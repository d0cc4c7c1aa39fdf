"""What a clip is compared by when repeats are looked for. All of it comes from thumbnails."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from PIL import Image

from clipkiln.util.heartbeat import beat
from clipkiln.video.analysis import signature
from clipkiln.video.analysis.boxes import cells_of
from clipkiln.video.analysis.thumbnails import LUMA, SIDE, Box, Thumbnails
from clipkiln.video.timeline import FrameIndices

_MIDDLE: Box = (0.15, 0.28, 0.85, 0.68)  # where logos and subtitles seldom are
# Two frames may be one picture if their middles differ by no more, as RMS in levels of 255.
_SAME_LEVELS = 4
_CELLS_ACROSS_A_PATCH, _CLIPS_AT_ONCE = 3, 64


class Echo(NamedTuple):
    """Another place in the source that looks like the clip, whether or not a clip starts there."""

    shift_seconds: float
    stored_distance: float
    middle_distance: float


class ClipSignature(msgspec.Struct, array_like=True):
    stored: bytes
    middle: bytes
    """The signatures of the part of the picture that is stored, and of the frame's middle."""
    echoes: list[Echo]


decode = msgspec.msgpack.Decoder(ClipSignature).decode


def sign_clips(thumbnails: Thumbnails, clips: Sequence[tuple[FrameIndices, Box]]) -> list[bytes]:
    """Returns a ClipSignature's bytes for each of a record's clips, given its frames and part."""
    timeline = thumbnails.timeline
    spans = [np.arange(frames.min(), frames.max() + 1) for frames, _ in clips]
    moments = [span[signature.signature_frames(timeline.select(span))] for span in spans]
    first, last = min(span[0] for span in spans), max(span[-1] for span in spans)
    signed = []
    for own, (_, part), shifts in zip(
        moments, clips, _likely_shifts(thumbnails, spans), strict=True
    ):
        stored, middle = _signatures(thumbnails, own, part)
        echoes = []
        for shift in shifts:
            frames = (own + shift).clip(first, last)
            distances = map(
                signature.distance, (stored, middle), _signatures(thumbnails, frames, part)
            )
            seconds = np.median(timeline.pts_seconds[frames] - timeline.pts_seconds[own])
            echoes.append(Echo(float(seconds), *distances))
        signed.append(msgspec.msgpack.encode(ClipSignature(stored, middle, echoes)))
    return signed


def _signatures(thumbnails: Thumbnails, frames: FrameIndices, part: Box) -> Iterator[bytes]:
    images = list(map(Image.fromarray, next(thumbnails.chunks(frames))))
    for left, top, right, bottom in (part, _MIDDLE):
        box = left * SIDE, top * SIDE, right * SIDE, bottom * SIDE
        parts = [image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box) for image in images]
        yield signature.sign_pictures(np.array(parts))


def _likely_shifts(thumbnails: Thumbnails, spans: Sequence[FrameIndices]) -> Iterator[list[int]]:
    """Yields, for each span, how many frames before and after it its central frame shows again."""
    frames, patches = np.unique(np.concatenate(spans)), []
    for pictures in thumbnails.chunks(frames):
        luma = pictures[:, *cells_of(_MIDDLE, (SIDE, SIDE))] @ LUMA
        for axis in (1, 2):
            luma = np.add.reduceat(luma, range(0, luma.shape[axis], _CELLS_ACROSS_A_PATCH), axis)
        patches.append((luma / _CELLS_ACROSS_A_PATCH**2 - 128).round().reshape(len(luma), -1))
    # These are small whole numbers, so that the sums below are exact on any machine.
    looks = np.concatenate(patches)
    squares, most = np.square(looks).sum(axis=1), _SAME_LEVELS**2 * looks.shape[1]
    for first in range(0, len(spans), _CLIPS_AT_ONCE):
        beat()
        some = spans[first : first + _CLIPS_AT_ONCE]
        centres = frames.searchsorted([span[len(span) // 2] for span in some])
        errors = squares[centres, None] + squares - 2 * looks[centres] @ looks.T
        for span, centre, row in zip(some, frames[centres], errors, strict=True):
            before, after = frames.searchsorted([centre - len(span) + 1, centre + len(span)])
            sides = (range(before), range(after, len(frames)))
            nearest = [side[row[side.start : side.stop].argmin()] for side in sides if side]
            yield [int(frames[number] - centre) for number in nearest if row[number] <= most]
