"""Makes a video that browsers play of any clip: from its sample, or else from its source."""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from av import VideoFrame

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, reading_input
from clipkiln.geometry import Geometry, Size
from clipkiln.manifests.locate import Locator
from clipkiln.reading.members import decode_frames, holds_frames
from clipkiln.review.catalog import Catalog, Clip
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import scale
from clipkiln.video.stored import is_plain, stored_frames

_MOST_FRAMES, _MOST_SIDE, _FRAMES_AT_ONCE = 240, 854, 32


def preview(catalog: Catalog, clip: Clip) -> bytes:
    """Returns an MP4. A stored one is passed on, unless a browser may not know its codec."""
    members = catalog.members(clip)
    try:
        if any(map(holds_frames, members)):
            return _from_sample(members)
        with reading_input():
            return _from_source(catalog, clip)
    except BadInput as error:
        raise ClipkilnError(f"It cannot be played: {error.message}") from None


def _from_sample(members: dict[str, bytes]) -> bytes:
    if "mp4" in members and is_plain(members["mp4"]):
        return members["mp4"]
    meta = json.loads(members["json"])
    count, size = len(meta["frame_indices"]), tuple(meta["size"])
    positions = _spread(0, count)

    def frames() -> Iterator[VideoFrame]:
        if "mp4" in members:
            yield from (frame for _, frame in stored_frames(members["mp4"], positions))
            return
        for start in range(0, len(positions), _FRAMES_AT_ONCE):
            for pixels in decode_frames(members, positions[start : start + _FRAMES_AT_ONCE], size):
                yield VideoFrame.from_ndarray(pixels, format="rgb24")

    return _encode(frames(), (), size, meta["fps"] * len(positions) / count)


def _from_source(catalog: Catalog, clip: Clip) -> bytes:
    """Only local files are opened, since looking at a dataset must send nothing anywhere."""
    config, record = catalog.latest.config, clip.record
    if clip.span is None:
        raise ClipkilnError("No frames were taken from it.")
    roots = [config.get("root"), record.manifest, files.parent(record.manifest)]
    local = [root for root in roots if root and not files.is_url(root)]
    paths = (Locator().path(root, record.source) for root in local)
    path = next(filter(files.exists, (p for p in paths if not files.is_url(p))), None)
    if path is None:
        raise ClipkilnError("Its frames are not stored, and its source is not on this machine.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        open_source(files.local_copy(path, scratch), folder_fps=config["folder_fps"]) as source,
    ):
        timeline = source.timeline
        first, last = timeline.shown_at(np.array([clip.span[0], clip.span[1] - 0.003])).tolist()
        indices = _spread(first, max(first, last) + 1)
        rate = len(indices) / max(clip.span[1] - clip.span[0], 0.01)
        return _encode(source.frames(indices), source.orientation, timeline.size, rate)


def _spread(start: int, end: int) -> list[int]:
    count = min(end - start, _MOST_FRAMES)
    return list(np.linspace(start, end - 1, count).round().astype(int).tolist())


def _encode(
    frames: Iterable[VideoFrame], orientation: tuple[str, ...], size: Size, fps: float
) -> bytes:
    shrink = min(1, _MOST_SIDE / max(size))
    height, width = (max(2, round(side * shrink / 2) * 2) for side in size)
    geometry, buffer = Geometry(size).resize(height, width), io.BytesIO()
    rate = max(Fraction(fps).limit_denominator(1001), Fraction(1, 2))
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "ultrafast"})
        stream.height, stream.width, stream.codec_context.thread_count = height, width, 1
        for number, frame in enumerate(frames):
            small = scale(frame, orientation, geometry, "yuv")
            small.pts, small.time_base, small.duration = number, 1 / rate, 1
            stream.codec_context.colorspace = small.colorspace
            container.mux(stream.encode(small))
        container.mux(stream.encode(None))
    return buffer.getvalue()
