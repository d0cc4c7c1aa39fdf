"""SAM 2's choice of frames and objects."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from numpy.random import Generator

from clipkiln.errors import BadInput
from clipkiln.masks.model import Masks
from clipkiln.transforms.base import at_least

_DRAWS = 1000


class Selection(NamedTuple):
    frames: tuple[int, ...]
    object_ids: tuple[int, ...]


@dataclass(frozen=True)
class TrainingSampler:
    """Picks consecutive usable frames, perhaps reversed, and some objects seen in the first."""

    num_frames: int = 8
    max_num_objects: int = 3
    reverse_time_prob: float = 0.0

    def __post_init__(self) -> None:
        at_least(1, num_frames=self.num_frames, max_num_objects=self.max_num_objects)
        if not 0 <= self.reverse_time_prob <= 1:
            raise ValueError(
                f"reverse_time_prob is {self.reverse_time_prob!r}. Give a probability from 0 to 1."
            )

    def sample(self, masks: Masks, rng: Generator) -> Selection:
        starts = len(masks.usable) - self.num_frames + 1
        if starts < 1:
            raise BadInput(
                "too_short",
                f"the video has {len(masks.usable)} usable frames, but num_frames is "
                f"{self.num_frames}. Lower num_frames, or set keep_unannotated.",
            )
        visible = cache(masks.visible)
        for _ in range(_DRAWS):
            start = int(rng.integers(starts))
            frames = masks.usable[start : start + self.num_frames]
            if rng.random() < self.reverse_time_prob:
                frames = frames[::-1]
            if objects := visible(frames[0]):
                picked = rng.permutation(objects)[: self.max_num_objects]
                return Selection(frames, tuple(picked.tolist()))
        raise BadInput(
            "no_objects",
            f"none of {_DRAWS} windows of {self.num_frames} frames starts on a visible object. "
            "Lower num_frames, or leave the video out.",
        )


@dataclass(frozen=True)
class EvaluationSampler:
    """Picks every usable frame and the objects that the first one lists, with no randomness."""

    late_objects: bool = False
    """Also take the objects that first appear later, as in sparse prompt annotations."""

    def sample(self, masks: Masks, rng: Generator | None = None) -> Selection:
        frames = tuple(sorted(masks.usable))
        objects = masks.select(frames if self.late_objects else frames[:1]).object_ids
        if not objects:
            raise BadInput(
                "no_objects",
                f"the first of the video's {len(frames)} usable frames lists no object. "
                "Annotate it, or set late_objects.",
            )
        return Selection(frames, tuple(objects))
