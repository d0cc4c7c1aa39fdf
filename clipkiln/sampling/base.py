"""What a sampler must have, and what it may have to tell the builder more."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from numpy.random import Generator

from clipkiln.video.timeline import FrameIndices, Timeline


class Sampler(Protocol):
    def sample(self, timeline: Timeline, rng: Generator) -> Iterator[FrameIndices]:
        """Yields each clip's frames. Raise `Filtered` to say why there is no clip."""


@runtime_checkable
class HasRate(Protocol):
    """A sampler whose clips play at `fps`, if that is set, and not at the source's rate."""

    fps: float | None


@runtime_checkable
class HasLength(Protocol):
    """A sampler whose clips have `num_frames` frames."""

    num_frames: int


@runtime_checkable
class NeedsCuts(Protocol):
    """A sampler whose timeline must have its `cuts`, found at this threshold."""

    cut_threshold: float


@runtime_checkable
class StartsAtOffset(Protocol):
    """A sampler that takes so many consecutive frames of a record that names its first frame."""

    frames_from_offset: int


@runtime_checkable
class TrimsClips(Protocol):
    """A transform that also shortens the sampler's clips, as buckets do."""

    def fit_frames(self, count: int) -> int:
        """Returns how many of a clip's frames are kept. Raises `Filtered` if none can be."""
