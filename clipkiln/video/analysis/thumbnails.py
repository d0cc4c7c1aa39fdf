"""Small copies of a source's frames, which all analysis of pixels works on."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.geometry import Geometry, Size
from clipkiln.video.analysis.sharpness import rim_brightness, sharpness_map
from clipkiln.video.pyav import AvSource
from clipkiln.video.scaler import scale
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

SIDE = 48
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Pictures = NDArray[np.uint8]
"""Thumbnails as upright RGB, shaped (T, SIDE, SIDE, 3)."""
Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture."""
WHOLE: Box = (0, 0, 1, 1)

_ENTRY = np.dtype(
    [
        ("picture", np.uint8, (SIDE, SIDE, 3)),
        ("sharpness", np.uint8, (SIDE, SIDE)),
        ("rim", np.uint8),
    ]
)
_CHUNK_FRAMES = 512
_CELL_STARTS = np.arange(9 * SIDE**2).reshape(SIDE, 3 * SIDE, 3)[:, ::3].copy()


class Thumbnails:
    """Decodes each frame at most once, into a file that a later stage can open again.

    The file holds a byte for each frame that says whether it is known, and then an entry for
    each: its picture, and a map of its sharpness, which only the full-size frame shows. Pictures
    go through the same scaler as stored frames, so they have the same colours and tone-mapping.
    """

    def __init__(
        self, source: Source, path: str, on_decode: Callable[[], None], keeps_sharpness: bool = True
    ) -> None:
        """Without `keeps_sharpness`, loading is cheaper, and sharpness costs a decoding."""
        self._source, self._on_decode, self._keeps_sharpness = source, on_decode, keeps_sharpness
        self.timeline = source.timeline
        # Averaging every pixel would cost as much as decoding, so each cell averages nine.
        self._sparse = Geometry(self.timeline.size).resize(3 * SIDE, 3 * SIDE, "nearest")
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT), "r+b")  # noqa: SIM115
        self._known = np.zeros(len(source.timeline), bool)
        self._file.readinto(self._known.data)

    def close(self) -> None:
        with self._file:
            self._file.seek(0)
            self._file.write(self._known.data)

    def has_any(self, indices: FrameIndices) -> bool:
        return bool(self._known[indices].any())

    def load(self, *groups: FrameIndices) -> None:
        """Decodes, in one pass, those of these frames that are not yet known."""
        indices = np.unique(np.concatenate(groups))
        for index, frame in self.decode(indices[~self._known[indices]]):
            self.add(index, frame)

    def add(self, index: int, frame: VideoFrame) -> None:
        """Takes a frame that PyAV has decoded."""
        if self._known[index]:
            return
        orientation = self._source.orientation
        picture = _cell_means(scale(frame, orientation, self._sparse, "rgb24").to_ndarray())
        sharpness = sharpness_map(frame, orientation, SIDE) if self._keeps_sharpness else 0
        entry = np.array((picture, sharpness, rim_brightness(frame)), _ENTRY)
        self._seek(index)
        self._file.write(entry.tobytes())
        self._known[index] = True

    def decode(self, indices: FrameIndices) -> Iterator[tuple[int, VideoFrame]]:
        """Yields full-size frames. It never uses decord, so no result depends on `decoder=`."""
        if wanted := indices.tolist():
            source = self._source
            read = AvSource.frames if isinstance(source, AvSource) else type(source).frames
            frames = read(source, wanted)  # type: ignore[arg-type]
            for pair in zip(wanted, frames, strict=False):
                self._on_decode()
                yield pair

    def pictures(self, indices: FrameIndices, size: Size) -> Iterator[tuple[int, Pictures]]:
        """Decodes each of these frames to an upright RGB picture of this size, and keeps none."""
        geometry = Geometry(self.timeline.size).resize(*size, "pillow_box")
        for index, frame in self.decode(np.unique(indices)):
            picture = scale(frame, self._source.orientation, geometry, "rgb24").to_ndarray()
            yield index, np.asarray(picture, np.uint8)

    def chunks(self, indices: FrameIndices, shared: int = 0) -> Iterator[Pictures]:
        """Yields these frames in order, in chunks of a few hundred that overlap by `shared`."""
        self.load(indices)
        for start in range(0, len(indices), _CHUNK_FRAMES):
            entries = self._read(indices[max(0, start - shared) : start + _CHUNK_FRAMES])
            yield entries["picture"]

    def sharpness_maps(self, indices: FrameIndices) -> Iterator[NDArray[np.uint8]]:
        """Yields these frames' maps in order, in chunks shaped (T, SIDE, SIDE)."""
        self.load(indices)
        for start in range(0, len(indices), _CHUNK_FRAMES):
            chunk = indices[start : start + _CHUNK_FRAMES]
            if self._keeps_sharpness:
                yield self._read(chunk)["sharpness"]
            else:
                orientation, frames = self._source.orientation, self.decode(np.unique(chunk))
                maps = {index: sharpness_map(frame, orientation, SIDE) for index, frame in frames}
                yield np.stack([maps[index] for index in chunk.tolist()])

    def brightest_rim(self, indices: FrameIndices) -> int:
        """Returns the highest `rim_brightness` of those of these frames that are already known."""
        return int(self._read(indices[self._known[indices]])["rim"].max(initial=0))

    def _read(self, indices: FrameIndices) -> NDArray[np.void]:
        entries = np.empty((len(indices), _ENTRY.itemsize), np.uint8)
        for index, entry in zip(indices.tolist(), entries, strict=True):
            self._seek(index)
            self._file.readinto(entry.data)
        return entries.ravel().view(_ENTRY)

    def _seek(self, index: int) -> None:
        self._file.seek(len(self._known) + index * _ENTRY.itemsize)


def _cell_means(samples: NDArray[Any]) -> NDArray[np.uint16]:
    """Averages each 3 by 3 cell of an RGB picture. NumPy is fastest on whole, flat rows."""
    rows = samples[::3].astype(np.uint16)
    rows += samples[1::3]
    rows += samples[2::3]
    flat = rows.ravel()
    sums = (flat[:-6] + flat[3:-3] + flat[6:]).take(_CELL_STARTS)
    return np.asarray((sums + 3) // 9)  # rounded as Pillow's `reduce` does
