"""Which samples can share a batch, worked out from the table without reading any of them."""

import functools
from collections.abc import Callable

import numpy as np

from clipkiln.errors import BadInput, Filtered
from clipkiln.geometry import Geometry, Size
from clipkiln.reading.ordering import Rows
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.sampling import All, Tile
from clipkiln.video.timeline import Timeline

Shape = tuple[int, int, int]
"""Frames, height and width."""

_BITS = 21


def sort_by_shape(table: SampleTable, read_shape: Callable[[Shape], Shape]) -> Rows | None:
    """Each row's bucket number; None if all are read in one shape."""
    numbers: dict[Shape, int] = {}
    buckets = np.empty(len(table), np.int32)

    @functools.cache
    def number(packed: int) -> int:
        frames, size = divmod(packed, 1 << 2 * _BITS)
        return numbers.setdefault(read_shape((frames, *divmod(size, 1 << _BITS))), len(numbers))

    for rows, piece in table.pieces(["frames", "height", "width"]):
        frames, height, width = (column.to_numpy().astype(np.int64) for column in piece.columns[:3])
        packed = frames << 2 * _BITS | height << _BITS | width
        stored = np.unique(packed)
        found = np.array([number(one) for one in stored.tolist()])
        buckets[rows] = found[np.searchsorted(stored, packed)]
    return buckets.astype(np.min_scalar_type(len(numbers))) if len(numbers) > 1 else None


def shape_after(spec: ReadSpec, fixed_frames: int | None = None) -> Callable[[Shape], Shape]:
    """What the read part makes of a stored shape. Its draws move crops, but never resize them."""
    sampler, transform, rng = spec.sampler(), spec.steps(), np.random.default_rng(0)

    @functools.cache
    def length(frames: int) -> int:
        if sampler is None or not frames:
            return frames
        rate = getattr(sampler, "fps", None) or 1.0
        times, keyframes = np.arange(frames) / rate, np.ones(frames, bool)
        timeline = Timeline(times, frames / rate, keyframes, (1, 1), rate, still=frames == 1)
        try:
            return len(next(sampler.sample(timeline, rng)))
        except Filtered:  # only at the rate assumed here, since the build kept it
            return int(getattr(sampler, "num_frames", frames))

    @functools.cache
    def size(stored: Size) -> Size:
        try:
            return transform.plan(Geometry(stored), rng).size
        except BadInput:  # reading it raises this again, with the sample's name
            return stored

    return lambda shape: (fixed_frames or length(shape[0]), *size(shape[1:]))


def length_follows_time(spec: ReadSpec) -> bool:
    """Whether a clip's length depends on its frames' times, which the table does not hold."""
    sampler = spec.sampler()
    timed = isinstance(sampler, All) and sampler.fps is not None
    return timed and (not isinstance(sampler, Tile) or sampler.short == "keep")
