"""Finds why the seconds between a record's clips are in none, for the account of its footage."""

from collections.abc import Sequence

import numpy as np

from clipkiln.sampling import Sampler
from clipkiln.sampling.grids import FixedLength
from clipkiln.store.footage import TOO_SHORT, TRANSITION
from clipkiln.video.timeline import Timeline


def gaps(
    sampler: Sampler, span: Timeline, clips: Sequence[tuple[float, float]]
) -> dict[str, float]:
    """Returns the seconds outside the clips that are in transitions, and in too short scenes."""
    if span.transitions is None:
        return {}
    lengths = np.diff(span.pts_seconds, append=span.end_seconds)
    for first, end in (span.pts_seconds + lengths / 2).searchsorted(np.array(clips).reshape(-1, 2)):
        lengths[first:end] = 0
    seconds = {TRANSITION: float(lengths[span.transitions].sum()), TOO_SHORT: 0.0}
    if isinstance(sampler, FixedLength):
        for scene in span.scenes():
            if lengths[scene].all() and len(sampler.grid(span.select(scene))) < sampler.num_frames:
                seconds[TOO_SHORT] += float(lengths[scene].sum())
    return {cause: round(time, 6) for cause, time in seconds.items() if time}
