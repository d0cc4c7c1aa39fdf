"""Runs a Geometry in FFmpeg's filters, so that no full-size RGB picture is ever made."""

import functools
import threading
from collections.abc import Iterator
from typing import Literal, NamedTuple

import av
from av import VideoFrame
from av.filter import Graph

from clipkiln.errors import BadInput
from clipkiln.geometry import CropStep, FlipStep, Geometry, GeometryStep, ResizeStep, Size
from clipkiln.video.display import (
    BT470,
    BT601,
    BT709,
    BT2020,
    HDR_TRANSFERS,
    KNOWN_MATRICES,
    turned,
)
from clipkiln.video.tonemap import tonemap

PixelFormat = Literal["rgb24", "rgba", "gbrp16le", "gray", "gray16le", "yuv", "jpeg"]
"""The pixel format of scaled frames. `yuv` and `jpeg` spare an encoder the trip through RGB.

`yuv` is limited-range 4:2:0, or 4:4:4 at odd sizes, and keeps the source's colour matrix.
`jpeg` is full-range BT.601 4:2:0; at odd sizes and from RGB sources it is `rgb24`.
"""

_FLAGS = {
    "nearest": "neighbor",
    "bicubic": "bicubic",
    "pillow_bicubic": "bicubic",
    "pillow_box": "area",
}
_UNTAGGED = 2
_KEPT_MATRICES = (BT709, BT470, BT601, BT2020)


class _Stored(NamedTuple):
    height: int
    width: int
    format: str
    matrix: int
    colour_range: int


def scale(
    frame: VideoFrame, orientation: tuple[str, ...], geometry: Geometry, pixels: PixelFormat
) -> VideoFrame:
    """Turns `frame` upright, stretches it to its displayed size and applies `geometry`.

    A frame that is tagged as HDR is then tone-mapped, which costs least at its final size.
    """
    if frame.color_trc not in HDR_TRANSFERS:
        return _scale(frame, orientation, geometry, pixels)
    if not frame.format.is_rgb and frame.colorspace not in KNOWN_MATRICES:
        frame.colorspace = BT2020
    # Not rgb48le: FFmpeg garbles its colours from 4:2:0 where the height stays as it is.
    deep = _scale(frame, orientation, geometry, "gbrp16le")
    picture = tonemap(deep, frame.color_trc, frame.color_primaries)
    return picture if pixels == "rgb24" else _scale(picture, (), Geometry(geometry.size), pixels)


def _scale(
    frame: VideoFrame, orientation: tuple[str, ...], geometry: Geometry, pixels: PixelFormat
) -> VideoFrame:
    if not frame.format.is_rgb and frame.colorspace not in KNOWN_MATRICES:
        frame.colorspace = _UNTAGGED  # FFmpeg refuses reserved values, which cameras do write
    stored = _Stored(
        frame.height, frame.width, frame.format.name, frame.colorspace, frame.color_range
    )
    try:
        graph = _graphs.get(stored, orientation, geometry.input_size, geometry.steps, pixels)
        graph.vpush(frame)
        return graph.vpull()
    except av.FFmpegError as error:
        raise BadInput(
            "unsupported_pixels",
            f"FFmpeg cannot make {geometry.size} pictures of its {stored.format} frames (colour "
            f"matrix {stored.matrix}): {error.strerror}. Convert it to H.264.",
        ) from None


def _graph(
    stored: _Stored,
    orientation: tuple[str, ...],
    displayed: Size,
    steps: tuple[GeometryStep, ...],
    pixels: PixelFormat,
) -> Graph:
    size = turned((stored.height, stored.width), orientation)
    geometry = Geometry(size, _simplified(size, (ResizeStep(*displayed), *steps)))
    frames = (
        f"video_size={stored.width}x{stored.height}:pix_fmt={stored.format}:"
        f"colorspace={stored.matrix}:range={stored.colour_range}"
    )
    return chain(frames, *orientation, *_filters(stored, geometry, pixels))


def chain(frames: str, *filters: str) -> Graph:
    """Links FFmpeg filters into a graph, whose input `frames` describes in `buffer`'s syntax."""
    graph = Graph()
    graph.threads = 1
    nodes = [graph.add("buffer", f"{frames}:time_base=1/1000:pixel_aspect=1")]
    for text in filters:
        name, _, arguments = text.partition("=")
        nodes.append(graph.add(name, arguments or None))
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


class _Graphs(threading.local):
    """Each thread's recent filter graphs. Setting one up costs as much as several frames."""

    def __init__(self) -> None:
        self.get = functools.lru_cache(maxsize=8)(_graph)


_graphs = _Graphs()


def _filters(stored: _Stored, geometry: Geometry, pixels: PixelFormat) -> Iterator[str]:
    layout = av.VideoFormat(stored.format)
    is_rgb = layout.is_rgb or layout.has_palette
    odd = any(side % 2 for side in geometry.size)
    if pixels == "jpeg" and (odd or is_rgb):
        pixels = "rgb24"
    # FFmpeg reads untagged video as BT.601, so that is what it must be tagged as.
    matrix = BT709 if is_rgb else stored.matrix if stored.matrix in _KEPT_MATRICES else BT601
    target, colour = {
        "yuv": ("yuv444p" if odd else "yuv420p", f":out_range=tv:out_color_matrix={matrix}"),
        "jpeg": ("yuv420p", f":out_range=pc:out_color_matrix={matrix}:out_chroma_loc=center"),
    }.get(pixels, (pixels, ""))

    def convert(size: Size, kernel: str, to_format: str) -> Iterator[str]:
        flags = f"{_FLAGS.get(kernel, 'bilinear')}+accurate_rnd+full_chroma_int"
        yield f"scale={size[1]}:{size[0]}:flags={flags}{colour}"
        yield f"format={to_format}"

    # Subsampled colour cannot be cut or mirrored at odd positions without shifting it.
    unsubsampled = "yuv444p16le" if pixels == "gbrp16le" else "yuv444p"
    whole = target if is_rgb and not colour else unsubsampled
    subsampled = layout.chroma_width(4) < 4 or layout.chroma_height(4) < 4
    size, current = geometry.input_size, None
    for position, step in enumerate(geometry.steps, 1):
        if isinstance(step, ResizeStep):
            size, subsampled = (step.height, step.width), False
            current = target if position == len(geometry.steps) else whole
            yield from convert(size, step.kernel, current)
            continue
        if subsampled and (step.top | step.left if isinstance(step, CropStep) else size[1]) % 2:
            current, subsampled = whole, False
            yield from convert(size, "bilinear", whole)
        if isinstance(step, CropStep):
            size = (step.height, step.width)
            yield f"crop={step.width}:{step.height}:{step.left}:{step.top}:exact=1"
        else:
            yield "hflip"
    if current != target:
        yield from convert(size, "bilinear", target)
    if pixels == "jpeg" and matrix not in (BT470, BT601):
        # Only the matrix changes; the scaler would go through RGB for that.
        matrices = f"ispace={matrix}:space={BT601}"
        yield f"colorspace=iall=bt709:all=bt709:fast=1:irange=pc:range=pc:{matrices}"


def _simplified(size: Size, steps: tuple[GeometryStep, ...]) -> tuple[GeometryStep, ...]:
    """Drops the steps that change nothing, and merges each run of resizes into one."""
    kept: list[GeometryStep] = []
    for step in steps:
        if isinstance(step, ResizeStep) and kept and isinstance(kept[-1], ResizeStep):
            kept.pop()
        if (
            isinstance(step, FlipStep)
            or (step.height, step.width) != Geometry(size, tuple(kept)).size
        ):
            kept.append(step)
    return tuple(kept)
