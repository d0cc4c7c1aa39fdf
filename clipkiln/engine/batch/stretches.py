"""Divides a long source among the workers, so that one film does not hold up a build.

Stretches have no frame in common, so no result depends on how a source is divided.
"""

import math
from collections.abc import Mapping

import numpy as np

from clipkiln.engine.batch.workers import Call
from clipkiln.engine.jobs import Job, Missing, PendingClip
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.encoding import encode_clips

_LEAST_FRAMES = 500
_STRETCHES_A_WORKER = 4
_MOST_SHARE = 0.55


def most_undivided_frames(job: Job, fair_share: int, workers: int) -> float:
    """Returns the length up to which one worker should take all of the source in a single pass.

    That spares a decode, but a source that is a large part of the run would leave workers idle.
    """
    if not fair_share or job.lost_workers:  # a single pass holds more frames in memory
        return 0
    is_small = workers == 1 or job.source_bytes <= _MOST_SHARE * fair_share
    return math.inf if is_small else 2 * _LEAST_FRAMES


def member_calls(
    pipeline: Pipeline, job: Job, missing: Mapping[str, Missing], workers: int
) -> list[Call]:
    """Returns a call for each stretch of the source, which together make the `missing` members."""
    missing = job.take_drafts(missing)
    stretches = _in_stretches(pipeline, job, {name: m.clip for name, m in missing.items()}, workers)
    return [
        Call(encode_clips, job, ({name: missing[name] for name in names},), needs_records=False)
        for names in stretches
    ]


def _in_stretches(
    pipeline: Pipeline, job: Job, clips: Mapping[str, PendingClip], workers: int
) -> list[tuple[str, ...]]:
    """Groups the names of the job's `clips`.

    Each stretch starts at the first clip after a key frame, so little is decoded twice.
    """
    # If decord gives up midway, PyAV decodes the rest, and its pixels differ.
    seeks = job.probe and job.probe.timed and pipeline.settings.decoder != "decord"
    if not (clips and job.probe and seeks and workers > 1):
        return [tuple(clips)] if clips else []
    plans = {name: clip.plan for name, clip in clips.items() if clip.plan}
    spans = sorted((p.frame_indices.min(), p.frame_indices.max(), n) for n, p in plans.items())
    groups = np.cumsum(job.probe.timeline.keyframes)
    least = max(_LEAST_FRAMES, (spans[-1][1] - spans[0][0]) // (_STRETCHES_A_WORKER * workers))
    stretches: list[list[str]] = [[]]
    frames, begun, reached = 0, 0, -1
    for first, last, name in spans:
        if frames >= least and first > reached and groups[first] > groups[begun]:
            stretches.append([])
            frames = 0
        stretches[-1].append(name)
        frames += max(0, last - max(reached, first - 1))
        begun, reached = first, max(reached, last)
    return list(map(tuple, stretches))
