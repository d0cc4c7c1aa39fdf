"""One interface over videos, frame folders, still images and pickled frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.video.display import Alpha
from clipkiln.video.packets import Packets
from clipkiln.video.timeline import FrameIndices, Timeline

MAX_PIXELS = 16384 * 8192
DEINTERLACED = "deinterlaced"


@dataclass(frozen=True)
class Probe:
    """What reading through a video file has found out. It can be sent to another process."""

    timeline: Timeline
    packets: Packets
    timed: bool
    """Whether a packet's time names its frame, so that decoding can start at any key frame."""
    packet_numbers: FrameIndices
    """Each frame's packet, if the stream is timed."""
    stored_size: tuple[int, int]
    orientation: tuple[str, ...]
    colour: str
    interlaced: NDArray[np.bool_]
    """Which frames are marked as interlaced. In a timed stream, key frames speak for the rest."""
    untagged_hd: bool
    alpha: Alpha
    deep: bool
    start_seconds: float
    """When the first frame is shown, on the clock that the file's sound shares."""


class Source(ABC):
    """An open, probed source."""

    timeline: Timeline
    orientation: tuple[str, ...] = ()
    """The FFmpeg filters that turn a decoded frame upright."""
    colour = "sdr"
    """`sdr`, or the HDR transfer function: `pq` or `hlg`."""
    interlaced = False
    """Whether some of the frames that it gives are interlaced."""
    deinterlaces = False
    """Whether `frames` deinterlaces those that are marked as interlaced."""
    deep = False
    """Whether it is grey with more than 8 bits, as depth maps are."""
    alpha: Alpha = None
    """Of its first frame."""
    corrections: tuple[str, ...] = ()
    """What is done to its frames so that they look right. These words are fingerprinted."""
    decoder = "pyav"
    """What decoded the frames."""
    path = ""
    """For a video file, where it is on this machine."""
    probe: Probe | None = None
    """For a video file, what lets it be opened again at no cost."""
    holds_frames = False
    """Whether opening it has decoded every frame, and they are still in memory."""
    frame_names: Sequence[str] = ()
    """For a frame folder, each frame's file name."""
    embedded: tuple[str, int | None] | None = None
    """The video id and label, for a source that carries its own."""

    @abstractmethod
    def frames(self, indices: Sequence[int]) -> Iterator[VideoFrame]:
        """Exactly these frames, as stored. `indices` must be increasing."""

    def corrections_of(self, frames: FrameIndices) -> tuple[str, ...]:
        """Returns those of `corrections` that change these frames."""
        combed = self.probe is not None and self.probe.interlaced[frames].any()
        return tuple(name for name in self.corrections if combed or name != DEINTERLACED)

    def jpeg(self, index: int) -> bytes | None:
        """The frame's own bytes, if it is a JPEG that any reader shows as we do."""
        return None

    def close(self) -> None:  # noqa: B027 - most sources hold nothing open
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadInput(
            "too_large",
            f"its frames are {height}x{width}, and the limit is {MAX_PIXELS:,} pixels. "
            "Scale it down first.",
        )
