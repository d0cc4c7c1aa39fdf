"""Which frames of a video to take."""

import numpy as np
from numpy.random import Generator

from clipkiln.transforms.base import at_least


def temporal_crop(
    total: int, length: int, rng: Generator, skip_last_window: bool = False
) -> tuple[int, int]:
    """Draws a window of `length` frames out of `total`, and returns (begin, exclusive end).

    A shorter video is taken whole. `skip_last_window` never draws the window that ends on the
    last frame, as in Latte and Open-Sora-Plan.
    """
    at_least(1, total=total, length=length)
    latest = total - length - 1 if skip_last_window else total - length
    begin = int(rng.integers(max(0, latest) + 1))
    return begin, min(begin + length, total)


def frame_spread(begin: int, end: int, n: int) -> list[int]:
    """`n` evenly spread frames from `begin` to `end - 1`; a short window repeats frames."""
    at_least(0, begin=begin, n=n)
    at_least(begin + 1, end=end)
    # Integer arithmetic would differ from the published float64 now and then.
    return [int(position) for position in np.linspace(begin, end - 1, n)]


def segment_indices(
    total: int,
    num_segments: int,
    segment_length: int,
    rng: Generator | None,
    mp4_offset: bool = False,
) -> list[int]:
    """TSN sampling: `segment_length` consecutive frames from each of `num_segments` equal parts.

    Each run's place in its part is drawn with `rng`, or centred where that is None. `mp4_offset`
    starts the run at the centre instead, as Paddle does for mp4 files. Indices wrap at `total`.
    """
    at_least(1, total=total, num_segments=num_segments, segment_length=segment_length)
    part = total // num_segments
    slack = part - segment_length
    if slack < 0:
        offsets = [0] * num_segments
    elif rng is not None:
        offsets = rng.integers(slack + 1, size=num_segments).tolist()
    else:
        offsets = [(part - 1 if mp4_offset else slack) // 2] * num_segments
    starts = [i * max(part, 1) + offset for i, offset in enumerate(offsets)]
    return [(start + step) % total for start in starts for step in range(segment_length)]
