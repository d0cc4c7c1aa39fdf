"""`frames=copy`: clips that are stored as their sources' own packets, and what that rules out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from clipkiln.errors import UsageError
from clipkiln.fields.frames import Frames
from clipkiln.fields.members import Members, Spool
from clipkiln.geometry import Geometry
from clipkiln.sampling import All, Sampler
from clipkiln.sampling.base import TrimsClips
from clipkiln.transforms import Compose
from clipkiln.transforms.base import Transform
from clipkiln.transforms.inspecting import InspectingCrop
from clipkiln.transforms.spatial.views import MultiCrop
from clipkiln.video.cutting import Uncuttable, cut
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Source


class CopiedFrames(Frames):
    """Cuts each clip out of its source. One that cannot be cut is encoded as `Frames` does it."""

    def copy(self, plan: ClipPlan, source: Source, scratch: str) -> Members:
        if plan.withheld or not plan.geometry.is_identity:
            raise Uncuttable("beside dropped frames" if plan.withheld else "cropped by an edit")
        spool = Spool(scratch)
        with spool.file:
            cut(source, plan.frame_indices, plan.fps, spool.path)
            return {"mp4": spool.close()}


@dataclass(frozen=True)
class Postponed(Transform):
    """Stands in at the build for steps that run on reading.

    It leaves the pictures alone, but refuses the clips that the steps would refuse, and cuts
    clips to the lengths of their buckets.
    """

    steps: Compose

    def plan(self, geometry: Geometry, rng: Generator) -> Geometry:
        self.steps.plan(geometry, rng)
        return geometry


class PostponedBuckets(Postponed):
    def fit_frames(self, count: int) -> int:
        for step in self.steps.transforms:
            if isinstance(step, TrimsClips):
                count = step.fit_frames(count)
        return count


def postpone(steps: Sequence[Any]) -> Postponed:
    """Returns the build's stand-in for these steps, or refuses one that cannot run on reading."""
    for step in steps:
        is_own = not type(step).__module__.startswith("clipkiln.")
        if is_own or isinstance(step, InspectingCrop | MultiCrop):
            raise UsageError(
                f"With frames=copy every transform runs on reading, but {type(step).__name__} "
                "must run while building. Set frames=mp4, or leave it out of transform and "
                "before_transform."
            )
    trims = any(isinstance(step, TrimsClips) for step in steps)
    return (PostponedBuckets if trims else Postponed)(Compose(steps))


def require_consecutive(sampler: Sampler) -> None:
    """Refuses a built-in sampler that skips frames. A user's own is judged clip by clip."""
    if not type(sampler).__module__.startswith("clipkiln."):
        return
    if not isinstance(sampler, All):
        remedy = "sampling=window (or tile, scenes, all)"
    elif sampler.fps is not None:
        remedy = "sampling.fps=null"
    elif sampler.stride > 1:
        remedy = "sampling.stride=1"
    else:
        return
    raise UsageError(
        f"frames=copy stores consecutive frames, but this sampling skips some. Set {remedy}, or "
        "frames=mp4. Without buckets, sample_on_read=true also works: it stores whole videos."
    )
