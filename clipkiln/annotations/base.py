"""The annotator: a step that looks at a clip and gives it named values.

Annotators are pickled to worker processes, so they load their models in `load` or on first use.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from clipkiln.store.views import Part, View

if TYPE_CHECKING:
    from clipkiln.audio.flac import StoredSound
    from clipkiln.models.device import Device
    from clipkiln.video.analysis.analyst import Analyst
    from clipkiln.video.timeline import FrameIndices

Values = Mapping[str, Any]
"""Numbers, booleans or text, by column name."""

READABLE = ("frames", "audio", "caption", "embedding")


@dataclass
class Clip:
    """What an annotator is shown of one clip. Only what it `reads` is there."""

    members: Mapping[str, bytes]
    _caption: str | None
    embedding: bytes
    """Its vector from `embedding.model`, as float16."""
    device: Callable[[], "Device"]

    @property
    def caption(self) -> str:
        """The caption before `text.template`; empty if there is none."""
        if self._caption is None:
            raise AttributeError('To get clip.caption, add "caption" to the annotator\'s reads.')
        return self._caption

    @property
    def jpegs(self) -> list[bytes]:
        return [data for name, data in sorted(self.members.items()) if name.endswith(".jpg")]

    @functools.cached_property
    def frames(self) -> NDArray[np.uint8]:
        """RGB, shaped (T, H, W, 3), and cropped as the stored frames are."""
        if not self.jpegs:
            raise AttributeError('To get clip.frames, add "frames" to the annotator\'s reads.')
        return pixels(self.jpegs)

    @functools.cached_property
    def audio(self) -> NDArray[np.float32]:
        """From -1 to 1, shaped (C, S). It is silence if the source has no sound."""
        with self._sound() as stored:
            samples = np.zeros((stored.length, stored.channels), np.int16)
            stored.fill(samples, 0)
        return np.ascontiguousarray(samples.T / 32768, np.float32)

    @property
    def sample_rate(self) -> int:
        with self._sound() as stored:
            return stored.rate

    def _sound(self) -> "StoredSound":
        from clipkiln.audio import flac  # exports import this package, and load no codec

        if flac.MEMBER not in self.members:
            raise AttributeError('To get clip.audio, add "audio" to the annotator\'s reads.')
        return flac.StoredSound(self.members[flac.MEMBER])


class Annotator:
    """Subclass this to add columns to the table of clips. Each clip is asked about only once."""

    reads: Sequence[str] = ("frames",)
    """Any of "frames", "audio" and "caption"; or "embedding", if `embedding.model` is set."""
    frames: int = 4
    """How many of the clip's frames it gets, evenly spread; fewer if the clip has fewer."""
    side: int = 512
    """The most pixels that those frames have on their longer side."""
    sample_rate: int | None = None
    """The rate of the sound that it gets; by default `audio.rate`."""
    columns: tuple[str, ...] | None = None
    """The names that `annotate` gives. With them, a wrong name is refused before any work."""
    concurrency: int | None = None
    """If set, so many threads call this one object, and `load` is not called."""

    def load(self, device: str) -> None:
        """Loads any model, before the first clip. Each GPU in use, or the CPU, has its own copy."""

    def annotate(self, clip: Clip) -> Values:
        """Returns the clip's values. BadInput fails the clip, and other errors stop the run."""
        raise NotImplementedError(f"{type(self).__name__} must define annotate(clip)")

    def identity(self) -> Any:
        """Returns the settings that answers depend on. A user's class is known by its config."""
        raise NotImplementedError

    def skips(self, caption: str, edited: bool) -> bool:
        """Whether a clip with this caption, which a person may have `edited`, needs no answer."""
        return False

    def interpret(self, values: Values) -> Values:
        """Turns a stored answer into columns. Changing this asks nothing again."""
        return values

    def part_seen(self, part: Part) -> Part:
        """Returns the part of the picture that it looks at, given the part that is stored."""
        return part


class Score(Annotator):
    """An annotator that gives each clip one number."""

    name: str = ""
    """Its name in samples and in `filter.scores`; by default the class's, in lower case."""

    @property
    def columns(self) -> tuple[str]:  # type: ignore[override]
        return (self.name or type(self).__name__.lower(),)

    def score(self, frames: NDArray[np.uint8]) -> float:
        """`frames` is RGB, shaped (T, H, W, 3)."""
        raise NotImplementedError(f"{type(self).__name__} must define score(frames)")

    def annotate(self, clip: Clip) -> Values:
        return {self.columns[0]: float(self.score(clip.frames))}


class SourceAnnotator(Annotator):
    """An annotator that runs in a worker, on all clips of a source at once, and needs no device."""

    def annotate_source(
        self, analyst: "Analyst", clips: Sequence[tuple["FrameIndices", View]]
    ) -> Sequence[Values]:
        """Returns the values of each clip, which is given by its frames and its view."""
        raise NotImplementedError


def pixels(jpegs: Sequence[bytes]) -> NDArray[np.uint8]:
    """Decodes JPEGs of one size to RGB, shaped (T, H, W, 3)."""
    return np.stack([simplejpeg.decode_jpeg(jpeg) for jpeg in jpegs])
