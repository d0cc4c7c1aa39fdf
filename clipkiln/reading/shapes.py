"""Which samples can share a batch, worked out from the table before any frame is decoded."""

import functools
import io
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.geometry import Geometry, Size
from clipkiln.reading.ordering import Integers
from clipkiln.reading.places import SamplePlaces
from clipkiln.reading.precomputed import PADDED
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.variants import is_variant
from clipkiln.sampling import All, Sampler, Uniform
from clipkiln.sampling.base import HasLength, HasRate
from clipkiln.sampling.grids import FixedLength
from clipkiln.store import tars
from clipkiln.store.storage import Storage
from clipkiln.video.timeline import Timeline

Shape = tuple[int, int, int]
"""Frames, height and width."""

_BITS = 21


def find_buckets(
    storage: Storage, table: SamplePlaces, spec: ReadSpec, frames: bool
) -> Integers | None:
    """Returns each row's bucket, or None if there is one. `frames` is whether any are kept."""
    stored, examples = _stored_shapes(table)
    read = list(map(_shape_after(spec), examples))
    shapes = read if frames else [(0, 0, 0)] * len(read)
    if len(set(shapes)) < len(examples) and (arrays := _unlike_arrays(storage, table, examples)):
        shapes = list(examples)
        if arrays == {"latents.npy"} and _fixes_length(spec.sampler()):
            shapes = [(after[0], *one[1:]) for one, after in zip(shapes, read, strict=True)]
    numbers = {shape: number for number, shape in enumerate(set(shapes))}
    if len(numbers) < 2:
        return None
    return np.array([numbers[shape] for shape in shapes], np.min_scalar_type(len(numbers)))[stored]


def require_known_lengths(storage: Storage, spec: ReadSpec) -> None:
    sampler = spec.sampler()
    if isinstance(sampler, HasRate) and sampler.fps and not _fixes_length(sampler):
        raise UsageError(
            f"{storage} draws frames by time on reading and fixes no number of them, so a clip's "
            "length is unknown until it is read. Use batch_size=1, or build with "
            "sample_on_read=false or sampling.short=loop."
        )


def _fixes_length(sampler: Sampler | None) -> bool:
    if isinstance(sampler, Uniform):
        return sampler.fps is None
    if isinstance(sampler, FixedLength):
        return sampler.short != "keep"
    return sampler is not None and not isinstance(sampler, All)


def _stored_shapes(table: SamplePlaces) -> tuple[Integers, dict[Shape, int]]:
    """Numbers the distinct stored shapes. Returns each row's number, and a row of each shape."""
    numbers: dict[int, int] = {}
    examples: dict[Shape, int] = {}
    stored = np.empty(len(table), np.int32)
    for rows, piece in table.pieces(["frames", "height", "width"]):
        sides = [piece[name].to_numpy().astype(np.int64) for name in ("frames", "height", "width")]
        packed = sides[0] << 2 * _BITS | sides[1] << _BITS | sides[2]
        distinct, firsts, inverse = np.unique(packed, return_index=True, return_inverse=True)
        for one, first in zip(distinct.tolist(), firsts.tolist(), strict=True):
            if one not in numbers:
                numbers[one] = len(numbers)
                frames, height, width = (int(side[first]) for side in sides)
                examples[frames, height, width] = rows.start + first
        stored[rows] = np.array([numbers[one] for one in distinct.tolist()])[inverse]
    return stored, examples


def _unlike_arrays(
    storage: Storage, table: SamplePlaces, examples: Mapping[Shape, int]
) -> set[str]:
    """Names the arrays, such as latents, whose shapes differ between the extreme clips."""
    shapes, rows = np.array(list(examples)), np.array(list(examples.values()))
    extremes = np.unique(rows[[*shapes.argmin(axis=0), *shapes.argmax(axis=0)]])
    found = {
        (suffix, np.load(io.BytesIO(member), allow_pickle=False).shape)
        for data in tars.read_samples(storage, [table.place(row) for row in extremes])
        for suffix, member in tars.unpack_sample(data).items()
        if suffix.endswith(".npy") and suffix.removesuffix(".npy") not in ("frames", *PADDED)
        if not is_variant(suffix)
    }
    return {suffix for suffix, count in Counter(name for name, _ in found).items() if count > 1}


def _shape_after(spec: ReadSpec) -> Callable[[Shape], Shape]:
    """Makes a function from a stored shape to the shape as read, which no draw changes."""
    sampler, transform, rng = spec.sampler(), spec.steps(), np.random.default_rng(0)
    objects = spec.options.get("sampling", {}) if spec.layout == "vos" else {}

    @functools.cache
    def length(frames: int) -> int:
        if objects.get("name") == "objects":
            return int(objects["num_frames"])
        if sampler is None or not frames:
            return frames
        rate = sampler.fps if isinstance(sampler, HasRate) and sampler.fps else 1.0
        times, keyframes = np.arange(frames) / rate, np.ones(frames, bool)
        timeline = Timeline(times, frames / rate, keyframes, (1, 1), rate, still=frames == 1)
        try:
            return len(next(sampler.sample(timeline, rng)))
        except Filtered:  # only at the rate assumed here, since the build kept it
            return sampler.num_frames if isinstance(sampler, HasLength) else frames

    @functools.cache
    def size(stored: Size) -> Size:
        try:
            return transform.plan(Geometry(stored), rng).size
        except BadInput:  # reading it raises this again, with the sample's name
            return stored

    return lambda shape: (length(shape[0]), *size(shape[1:]))
