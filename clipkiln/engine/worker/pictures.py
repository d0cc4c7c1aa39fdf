"""The annotate stage for one source: takes the pictures that an annotator is shown."""

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg
from av import VideoFrame
from msgspec.structs import replace

from clipkiln.annotations.base import Annotator
from clipkiln.engine.jobs import Job
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.decoding import Feed, decode
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput, reading_input
from clipkiln.fields.base import Tap
from clipkiln.fields.members import Blob, Members, Spool
from clipkiln.geometry import Geometry
from clipkiln.video.plans import ClipPlan

_JPEG_QUALITY = 95


class Taken(NamedTuple):
    """One clip's pictures, as JPEGs in the job's scratch folder, or why there are none."""

    question: str
    pictures: Members | BadInput


def take_pictures(channel: Channel, job: Job, number: int, questions: Sequence[str]) -> Job:
    """Sends a Taken for each question as soon as it is ready, so that it is asked meanwhile."""
    annotator, clips = channel.context.curation.annotators[number], job.questions(number)
    with Inputs(channel.context, job) as inputs, contextlib.closing(Spool(job.scratch)) as spool:
        feeds = {
            question: Feed(
                _tap(annotator, plan), functools.partial(_Sink, channel, question, spool)
            )
            for question in questions
            if (plan := clips[question].plan)
        }
        try:
            with reading_input():
                decode(inputs.source(), list(feeds.values()), job.costs)
        except BadInput as rejection:
            for feed in feeds.values():
                feed.result = feed.result or rejection
    for question, feed in feeds.items():
        if isinstance(feed.result, BadInput):
            channel.send(Taken(question, feed.result))
    return replace(job, records=[], previous=[], answers={}, probe=None)


def _tap(annotator: Annotator, plan: ClipPlan) -> Tap:
    """Picks the middle frames of equal parts of the clip, and shrinks but never enlarges them."""
    frames = np.unique(plan.frame_indices)
    count = min(annotator.frames, len(frames))
    whole = Geometry(plan.geometry.input_size)
    factor = min(1, annotator.side / max(whole.size))
    height, width = (max(1, round(side * factor)) for side in whole.size)
    middles = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
    return Tap(frames[middles], whole.resize(height, width))


class _Sink:
    def __init__(self, channel: Channel, question: str, spool: Spool) -> None:
        self._channel, self._question, self._spool = channel, question, spool
        self._pictures: dict[str, Blob] = {}

    def add(self, frame: VideoFrame) -> None:
        jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(frame.to_ndarray()), _JPEG_QUALITY)
        self._pictures[f"{len(self._pictures)}.jpg"] = self._spool.add(jpeg)

    def finish(self) -> Members:
        self._spool.file.flush()
        self._channel.send(Taken(self._question, self._pictures))
        return self._pictures
