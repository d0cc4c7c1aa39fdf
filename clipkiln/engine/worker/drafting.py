"""Encodes a source's scenes in the same pass that finds its cuts, before its clips are planned.

What comes of it are drafts. One is used only if planning arrives at exactly its clip, so a wrong
forecast of a cut costs time, and never changes a sample.
"""

import contextlib
import dataclasses
import math
from collections import Counter, deque
from collections.abc import Iterator

import numpy as np
from av import VideoFrame

from clipkiln.annotations.inputs import ShownFrames
from clipkiln.engine.costs import ANALYSIS
from clipkiln.engine.jobs import PendingRecord, draft_name
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import planning
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import Sink
from clipkiln.fields.frames import Frames
from clipkiln.geometry import Geometry
from clipkiln.sampling.pacing import Choice
from clipkiln.sampling.scenes import Scenes
from clipkiln.transforms.borders import RemoveBorders
from clipkiln.transforms.inspecting import InspectingCrop
from clipkiln.video.analysis import borders, lookahead
from clipkiln.video.plans import ClipPlan
from clipkiln.video.scaler import PixelFormat, scale
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices

_HORIZON_FRAMES = 512
"""A scene whose end is not yet seen is taken to go on for this long, or as long again as it is."""


def draft_scenes(inputs: Inputs, pending: PendingRecord, usable: FrameIndices) -> None:
    """Adds drafts to the job's members, if the record's clips can be foreseen."""
    threshold = inputs.pipeline.analysis.cut_threshold
    if threshold is None or not _can_foresee(inputs, pending, usable):
        return
    costs, clips, scene = inputs.job.costs, 0, None
    frames = lookahead.foreseen_frames(inputs.analyst(), usable, threshold)
    # Planning comes upon the same damage and reports it, and it needs less memory.
    with contextlib.suppress(BadInput, MemoryError):
        while True:
            with costs.timing(ANALYSIS):
                seen = next(frames, None)
            if scene and (seen is None or seen.opens_scene):
                clips, scene = scene.close(), None
            if seen is None:
                return
            if seen.opens_scene and not seen.in_transition:
                scene = _Scene(inputs, pending, usable[seen.number - usable[0] :], clips)
            if scene:
                scene.add(seen.number, seen.frame)


def _can_foresee(inputs: Inputs, pending: PendingRecord, usable: FrameIndices) -> bool:
    """Whether each clip follows from its own scene, and the drafts would spare a second pass."""
    pipeline, probe = inputs.pipeline, inputs.source().probe
    settings, sampler, steps = pipeline.settings, pipeline.sampler, pipeline.transform.transforms
    if type(sampler) is not Scenes or probe is None:
        return False
    makers = pipeline.pixel_makers.values()
    if settings.sample_on_read:
        fits = _can_stream(pipeline)
    else:
        fits = bool(makers) and not sampler.max_clips and 2 * sampler.overlap <= sampler.num_frames
    return bool(
        fits
        and all(type(maker) in (Frames, ShownFrames) for maker in makers)
        and all(type(step) is RemoveBorders for step in steps if isinstance(step, InspectingCrop))
        and (settings.decoder, settings.engine) == ("pyav", "ffmpeg")
        and not (inputs.job.previous or pipeline.curation.edits_of(pending.record).rows)
        and len(usable) == usable[-1] - usable[0] + 1 > 1
        and probe.timeline.sizes is None
        and np.ptp(np.diff(probe.timeline.pts_seconds[usable])) <= 2 * TOLERANCE_SECONDS
        and not inputs.analyst().has_seen(usable)
    )


def _can_stream(pipeline: Pipeline) -> bool:
    """Whether a scene's first clip stays however soon it ends, and can be encoded until then."""
    settings, sampler = pipeline.settings, pipeline.sampler
    stays = settings.sample_on_read or (isinstance(sampler, Scenes) and sampler.short == "keep")
    only_mp4 = settings.frames == "mp4" and len(pipeline.pixel_makers) == 1
    return stays and only_mp4 and not pipeline.trims_clips


class _Scene:
    """Takes a scene's frames one by one, and drafts each clip that the sampler would choose."""

    def __init__(
        self, inputs: Inputs, pending: PendingRecord, onward: FrameIndices, first_clip: int
    ) -> None:
        """`onward` runs from its first frame to the record's last. `first_clip` seeds draws."""
        self._inputs, self._pending, self._onward = inputs, pending, onward
        self._chooser = planning.chooser_for(inputs, pending)
        self._first_clip = first_clip
        self._length = self._horizon = self._begun = 0
        self._foreseen: list[Choice] = []
        self._drafts: deque[tuple[int, list[_Draft]]] = deque()
        """Those that are under way, by their clip's number in the scene."""

    def add(self, index: int, frame: VideoFrame) -> None:
        if 2 * self._length >= self._horizon:
            self._horizon = max(_HORIZON_FRAMES, 4 * self._length)
            self._foreseen = self._choices(self._horizon)
            self._aim(self._foreseen)
        self._length += 1
        while self._begun < len(self._foreseen) and self._foreseen[self._begun].frames[0] <= index:
            plans = self._plans(self._foreseen, self._begun) if self._shows_no_bars(index) else ()
            streams = self._begun == 0 and _can_stream(self._inputs.pipeline)
            drafts = [_Draft(self._inputs, plan, streams) for plan in plans]
            self._drafts.append((self._begun, drafts))
            self._begun += 1
        for _, drafts in self._drafts:
            for draft in drafts:
                draft.add(index, frame)
        while self._drafts and all(draft.last <= index for draft in self._drafts[0][1]):
            for draft in self._drafts.popleft()[1]:
                draft.finish()

    def close(self) -> int:
        """Finishes the clips that the scene's end leaves, and returns the next one's number."""
        choices = self._choices(self._length)
        self._aim(choices)
        for _, drafts in self._drafts:
            for draft in drafts:
                draft.finish()
        return self._first_clip + len(choices)

    def _aim(self, choices: list[Choice]) -> None:
        """Gives the drafts that are under way their new plans, and drops those that have none."""
        for number, drafts in self._drafts:
            aimed = zip(drafts, self._plans(choices, number), strict=False)
            drafts[:] = [draft for draft, plan in aimed if draft.aim(plan)]

    def _choices(self, length: int) -> list[Choice]:
        """Returns the scene's clips if it is this long."""
        pipeline, frames = self._inputs.pipeline, self._onward[:length]
        span = self._inputs.source().timeline.select(frames)
        span = dataclasses.replace(span, keeps_tails=pipeline.trims_clips)
        try:
            return planning.choose(pipeline, self._chooser, span, frames)
        except Filtered:
            return []

    def _plans(self, choices: list[Choice], number: int) -> Iterator[ClipPlan]:
        if number < len(choices) and not choices[number].refusal:
            whole, clip = Geometry(self._inputs.source().timeline.size), self._first_clip + number
            with contextlib.suppress(Filtered):
                for view in planning.views(self._inputs.pipeline, self._chooser, whole, clip):
                    yield planning.make_plan(self._inputs, self._pending, 0, choices[number], view)

    def _shows_no_bars(self, index: int) -> bool:
        crops, thumbnails = self._inputs.pipeline.analysis.crops, self._inputs.analyst().thumbnails
        return not (crops and borders.may_be_framed(thumbnails, np.array([index])))


class _Draft:
    """One clip's pictures for each maker. They wait, scaled, until the clip's end is known.

    A whole scene can be too long for that. In a draft that `streams`, they go to the encoder.
    """

    def __init__(self, inputs: Inputs, plan: ClipPlan, streams: bool) -> None:
        self._inputs, self._plan, self._streams = inputs, plan, streams
        self._makers = inputs.pipeline.pixel_makers
        self._pictures: dict[tuple[Geometry, PixelFormat, int], VideoFrame] = {}
        self._sinks: dict[int, Sink] = {}
        self._streamed: list[int] = []
        self.aim(plan)

    def aim(self, plan: ClipPlan) -> bool:
        """Takes the clip's plan as it is now foreseen. False if that cannot be drafted."""
        size = 3 * len(plan.frame_indices) * math.prod(plan.geometry.size)
        if self._streams:
            fits = (plan.fps, plan.geometry) == (self._plan.fps, self._plan.geometry)
        else:
            fits = size <= lookahead.HELD_BYTES
        makers = self._makers if fits and not plan.geometry.needs_torch else {}
        self._plan, self.last = plan, int(plan.frame_indices.max())
        self._taps = {number: maker.tap(plan) for number, maker in makers.items()}
        self._wanted = {n: Counter(tap.frame_indices.tolist()) for n, tap in self._taps.items()}
        return bool(makers)

    def add(self, index: int, frame: VideoFrame) -> None:
        costs, orientation = self._inputs.job.costs, self._inputs.source().orientation
        for number, tap in self._taps.items():
            if not (times := self._wanted[number][index]):
                continue
            with costs.timing("transform"):
                picture = scale(frame, orientation, tap.geometry, tap.pixels)
            if self._streams:
                self._streamed += [index] * times
                self._encode(number, [picture] * times)
            else:
                self._pictures[tap.geometry, tap.pixels, index] = picture

    def finish(self) -> None:
        """Stores the members for which the right pictures have come."""
        job = self._inputs.job
        for number, tap in self._taps.items():
            frames = tap.frame_indices.tolist()
            keys = [] if self._streams else [(tap.geometry, tap.pixels, index) for index in frames]
            if frames == self._streamed or (keys and self._pictures.keys() >= set(keys)):
                self._encode(number, [self._pictures[key] for key in keys])
                name = draft_name(planning.content_of(job.digest, self._plan), number)
                with job.costs.timing("encode"):
                    job.members[name] = self._sinks[number].finish()
                job.spool(name)

    def _encode(self, number: int, pictures: list[VideoFrame]) -> None:
        job = self._inputs.job
        with job.costs.timing("encode"):
            if number not in self._sinks:
                self._sinks[number] = self._makers[number].open(self._plan, job.scratch, None)
            for picture in pictures:
                self._sinks[number].add(picture)
