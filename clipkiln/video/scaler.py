"""Runs a Geometry in FFmpeg's filters, so that no full-size RGB picture is ever made."""

import functools
import threading
from typing import Literal

import av
from av import VideoFrame
from av.filter import Graph

from clipkiln.geometry import Crop, Flip, Geometry, Resize, Step
from clipkiln.video.display import turned

Pixels = Literal["rgb24", "gray", "yuv"]
"""`yuv` is limited-range 4:2:0, or 4:4:4 at odd sizes, and keeps the source's colour matrix."""

_FLAGS = {
    "nearest": "neighbor",
    "bicubic": "bicubic",
    "pillow_bicubic": "bicubic",
    "pillow_box": "area",
}
_BT709, _BT601 = 1, 6
_KEPT_MATRICES = (_BT709, 5, _BT601, 9)
_local = threading.local()


def scale(
    frame: VideoFrame, orientation: tuple[str, ...], geometry: Geometry, pixels: Pixels
) -> VideoFrame:
    """`frame` turned upright, stretched to its displayed size and put through `geometry`."""
    stored = (frame.height, frame.width, frame.format.name, frame.colorspace, frame.color_range)
    if not hasattr(_local, "graph"):
        # Setting up a graph costs as much as several frames, and most corpora have few sizes.
        _local.graph = functools.lru_cache(maxsize=8)(_graph)
    graph: Graph = _local.graph(*stored, orientation, geometry.input_size, geometry.steps, pixels)
    graph.vpush(frame)
    return graph.vpull()


def _graph(
    height: int,
    width: int,
    format_name: str,
    matrix: int,
    colour_range: int,
    orientation: tuple[str, ...],
    displayed: tuple[int, int],
    steps: tuple[Step, ...],
    pixels: Pixels,
) -> Graph:
    stored = av.VideoFormat(format_name)
    size = turned((height, width), orientation)
    steps = _simplified(size, (Resize(*displayed), *steps))
    final = Geometry(size, steps).size
    target: str = pixels
    colour = ""
    if pixels == "yuv":
        target = "yuv444p" if final[0] % 2 or final[1] % 2 else "yuv420p"
        # FFmpeg reads untagged video as BT.601, so that is what it must be tagged as.
        kept = matrix if matrix in _KEPT_MATRICES else _BT601
        colour = f":out_range=tv:out_color_matrix={_BT709 if stored.is_rgb else kept}"

    def convert(to: tuple[int, int], kernel: str, to_format: str) -> list[str]:
        flags = f"{_FLAGS.get(kernel, 'bilinear')}+accurate_rnd+full_chroma_int"
        return [f"scale={to[1]}:{to[0]}:flags={flags}{colour}", f"format={to_format}"]

    # Subsampled colour cannot be cut or mirrored at odd positions without shifting it.
    whole = pixels if pixels != "yuv" and stored.is_rgb else "yuv444p"
    subsampled = stored.chroma_width(4) < 4 or stored.chroma_height(4) < 4
    filters = list(orientation)
    current = format_name
    for position, step in enumerate(steps):
        if isinstance(step, Resize):
            size, subsampled = (step.height, step.width), False
            current = target if position == len(steps) - 1 else whole
            filters += convert(size, step.kernel, current)
            continue
        odd = (step.top | step.left) % 2 if isinstance(step, Crop) else size[1] % 2
        if subsampled and odd:
            current, subsampled = whole, False
            filters += convert(size, "bilinear", whole)
        if isinstance(step, Crop):
            size = (step.height, step.width)
            filters.append(f"crop={step.width}:{step.height}:{step.left}:{step.top}:exact=1")
        else:
            filters.append("hflip")
    if current != target or (pixels == "yuv" and not any(isinstance(s, Resize) for s in steps)):
        filters += convert(size, "bilinear", target)

    graph = Graph()
    graph.threads = 1
    described = f"{width}x{height}:pix_fmt={format_name}:colorspace={matrix}:range={colour_range}"
    nodes = [graph.add("buffer", f"video_size={described}:time_base=1/1000:pixel_aspect=1")]
    for text in filters:
        name, _, arguments = text.partition("=")
        nodes.append(graph.add(name, arguments or None))
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


def _simplified(size: tuple[int, int], steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Without the steps that change nothing, and with each run of resizes made one."""
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Resize) and kept and isinstance(kept[-1], Resize):
            kept.pop()
        if isinstance(step, Flip) or (step.height, step.width) != Geometry(size, tuple(kept)).size:
            kept.append(step)
    return tuple(kept)
