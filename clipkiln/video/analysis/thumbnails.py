"""Small copies of a source's frames, which all analysis of pixels works on."""

import functools
import os
from collections.abc import Callable, Iterator

import numpy as np
from av import VideoFrame
from av.filter import Graph
from numpy.typing import NDArray

from clipkiln.video.pyav import AvSource
from clipkiln.video.scaler import chain
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

SIDE = 48
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Pictures = NDArray[np.uint8]
"""Thumbnails as upright RGB, shaped (T, SIDE, SIDE, 3)."""

_BYTES, _CHUNK_FRAMES = 3 * SIDE**2, 512


class Thumbnails:
    """Decodes each frame at most once, into a file that a later stage can open again.

    The file holds a byte for each frame that says whether it is known, and then the pictures.
    """

    def __init__(self, source: Source, path: str, on_decode: Callable[[], None]) -> None:
        self._source, self._on_decode = source, on_decode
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
            self._file.seek(len(self._known) + index * _BYTES)
            self._file.write(graph.vpull().to_ndarray().tobytes())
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

    def chunks(self, indices: FrameIndices) -> Iterator[Pictures]:
        """Yields the thumbnails of these frames in the given order, a few hundred at a time."""
        self.load(indices)
        for start in range(0, len(indices), _CHUNK_FRAMES):
            data = b"".join(map(self._read, indices[start : start + _CHUNK_FRAMES].tolist()))
            yield np.frombuffer(data, np.uint8).reshape(-1, SIDE, SIDE, 3)

    def _read(self, index: int) -> bytes:
        self._file.seek(len(self._known) + index * _BYTES)
        return self._file.read(_BYTES)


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
