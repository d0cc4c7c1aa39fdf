"""Encodes stored frames anew: as an MP4 in BT.601, or as pictures."""

import functools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from av import VideoFrame
from av.filter import Graph
from numpy.typing import NDArray

from clipkiln.exports.colour import BT601
from clipkiln.fields.frames import Frames, Mp4Writer, Quality
from clipkiln.fields.members import load
from clipkiln.geometry import Geometry
from clipkiln.records import Record
from clipkiln.video.plans import ClipPlan
from clipkiln.video.scaler import chain, scale
from clipkiln.video.stored import stored_frames

_QUALITY = Quality(crf=12)
_FRAMES_AT_ONCE = 32


def frames_of(members: Mapping[str, bytes], meta: Mapping[str, Any]) -> Iterator[VideoFrame]:
    every = range(len(meta["frame_indices"]))
    if "mp4" in members:
        return (frame for _, frame in stored_frames(members["mp4"], every))
    return (VideoFrame.from_ndarray(pixels, "rgb24") for pixels in arrays_of(members, meta, every))


def arrays_of(
    members: Mapping[str, bytes], meta: Mapping[str, Any], at: Sequence[int]
) -> Iterator[NDArray[np.uint8]]:
    """Yields the frames at these positions as the reader gives them."""
    from clipkiln.reading.members import decode_frames  # it imports torch

    for start in range(0, len(at), _FRAMES_AT_ONCE):
        yield from decode_frames(members, at[start : start + _FRAMES_AT_ONCE], meta["size"])


def mp4(frames: Iterable[VideoFrame], meta: Mapping[str, Any], geometry: Geometry) -> bytes:
    """Applies `geometry` to the frames, and encodes them."""
    converter = functools.cache(_to_bt601)
    with tempfile.TemporaryDirectory() as scratch:
        writer = Mp4Writer(_plan(meta, geometry), scratch, _QUALITY)
        for original in frames:
            frame = scale(original, (), geometry, "yuv")
            if frame.colorspace not in BT601:
                graph = converter(frame.height, frame.width, frame.format.name, frame.colorspace)
                graph.vpush(frame)
                frame = graph.vpull()
                frame.color_primaries = original.color_primaries
                frame.color_trc = original.color_trc
            writer.add(frame)
        return load(writer.finish())["mp4"]


def exact_mp4(frames: Iterable[VideoFrame], meta: Mapping[str, Any], geometry: Geometry) -> bytes:
    """Encodes RGB frames that already have `geometry`'s size without loss, as masks need."""
    with tempfile.TemporaryDirectory() as scratch:
        writer = Mp4Writer(_plan(meta, geometry), scratch, None)
        for frame in frames:
            writer.add(frame)
        return load(writer.finish())["mp4"]


def pictures(
    kind: Any, frames: Iterable[VideoFrame], meta: Mapping[str, Any], geometry: Geometry
) -> dict[str, bytes]:
    """Applies `geometry`, and returns the members that `frames=jpg`, `png` or `npy` stores."""
    with tempfile.TemporaryDirectory() as scratch:
        sink = Frames(kind, _QUALITY).open(_plan(meta, geometry), scratch, None)
        for frame in frames:
            sink.add(scale(frame, (), geometry, "rgb24"))
        return load(sink.finish())


def _plan(meta: Mapping[str, Any], geometry: Geometry) -> ClipPlan:
    return ClipPlan(
        key="",
        record=Record(source=meta["source"], path=""),
        frame_indices=np.array(meta["frame_indices"]),
        pts_seconds=meta["pts_seconds"],
        geometry=Geometry(geometry.size),
        fps=meta["fps"],
        colour=meta["colour"],
    )


def _to_bt601(height: int, width: int, pixels: str, matrix: int) -> Graph:
    frames = f"video_size={width}x{height}:pix_fmt={pixels}:colorspace={matrix}:range=tv"
    if height % 2 or width % 2:  # the exact filter takes only even sides; this one goes by RGB
        flags = "flags=accurate_rnd+full_chroma_int"
        return chain(frames, f"scale=out_color_matrix=smpte170m:{flags}", f"format={pixels}")
    only_matrix = "iall=bt709:all=bt709:fast=1:irange=tv:range=tv"
    return chain(frames, f"colorspace={only_matrix}:ispace={matrix}:space=smpte170m")
