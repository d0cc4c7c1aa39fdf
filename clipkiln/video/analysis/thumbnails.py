"""Small copies of a source's frames, which all analysis of pixels works on."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from av import VideoFrame
from av.filter import Graph
from numpy.typing import NDArray

from clipkiln.video.analysis.sharpness import frame_sharpness
from clipkiln.video.pyav import AvSource
from clipkiln.video.scaler import chain
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

SIDE = 48
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Pictures = NDArray[np.uint8]
"""Thumbnails as upright RGB, shaped (T, SIDE, SIDE, 3)."""

_ENTRY = np.dtype([("picture", np.uint8, (SIDE, SIDE, 3)), ("sharpness", np.float32)])
_CHUNK_FRAMES = 512


class Thumbnails:
    """Decodes each frame at most once, into a file that a later stage can open again.

    The file holds a byte for each frame that says whether it is known, and then an entry for
    each: its picture, and its sharpness, which only the whole frame shows.
    """

    def __init__(self, source: Source, path: str, on_decode: Callable[[], None]) -> None:
        self._source, self._on_decode = source, on_decode
        self.timeline = source.timeline
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT), "r+b")  # noqa: SIM115
        self._known = np.zeros(len(source.timeline), bool)
        self._file.readinto(self._known.data)

    def close(self) -> None:
        with self._file:
            self._file.seek(0)
            self._file.write(self._known.data)

    def load(self, *groups: FrameIndices) -> None:
        """Decodes, in one pass, those of these frames that are not yet known."""
        indices = np.unique(np.concatenate(groups))
        for index, frame in self.decode(indices[~self._known[indices]]):
            stored = (frame.format.name, frame.colorspace, frame.color_range)
            graph = _shrinker(frame.height, frame.width, *stored, self._source.orientation)
            graph.vpush(frame)
            entry = np.array((graph.vpull().to_ndarray(), frame_sharpness(frame)), _ENTRY)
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

    def chunks(self, indices: FrameIndices, shared: int = 0) -> Iterator[Pictures]:
        """Yields these frames in order, in chunks of a few hundred that overlap by `shared`."""
        self.load(indices)
        for start in range(0, len(indices), _CHUNK_FRAMES):
            entries = self._read(indices[max(0, start - shared) : start + _CHUNK_FRAMES])
            yield entries["picture"]

    def sharpness(self, indices: FrameIndices) -> NDArray[np.float64]:
        self.load(indices)
        return np.array([self._read(one)["sharpness"][0] for one in indices[:, None]], float)

    def _read(self, indices: FrameIndices) -> NDArray[np.void]:
        entries = np.empty((len(indices), _ENTRY.itemsize), np.uint8)
        for index, entry in zip(indices.tolist(), entries, strict=True):
            self._seek(index)
            self._file.readinto(entry.data)
        return entries.ravel().view(_ENTRY)

    def _seek(self, index: int) -> None:
        self._file.seek(len(self._known) + index * _ENTRY.itemsize)


def cell_means(planes: NDArray[Any], count: int) -> NDArray[Any]:
    """Shrinks planes shaped (T, SIDE, SIDE) to (T, count, count)."""
    cells = planes.reshape(-1, count, SIDE // count, count, SIDE // count)
    return np.asarray(cells.mean(axis=(2, 4)))


@functools.lru_cache(maxsize=8)
def _shrinker(
    height: int, width: int, pixels: str, matrix: int, levels: int, orientation: tuple[str, ...]
) -> Graph:
    # Averaging every pixel would cost as much as decoding, so each cell averages nine.
    return chain(
        f"video_size={width}x{height}:pix_fmt={pixels}:colorspace={matrix}:range={levels}",
        f"scale={3 * SIDE}:{3 * SIDE}:flags=neighbor",
        f"format={pixels if pixels.startswith('yuv') else 'rgb24'}",
        f"scale={SIDE}:{SIDE}:flags=area",
        "format=rgb24",
        *orientation,
    )
