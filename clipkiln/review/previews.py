"""Makes videos that browsers play: of a clip as it is stored, and of its seconds in the source."""

import contextlib
import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av import AudioFrame, VideoFrame

from clipkiln import files
from clipkiln.annotations.edits import Span
from clipkiln.audio import flac
from clipkiln.audio.cutting import Sound
from clipkiln.audio.track import fill_from_source
from clipkiln.errors import BadInput, ClipkilnError, reading_input
from clipkiln.geometry import Geometry, Size
from clipkiln.review.catalog import Catalog, Clip
from clipkiln.review.sources import Sources
from clipkiln.video.opening import open_source
from clipkiln.video.scaler import scale
from clipkiln.video.stored import is_plain, stored_frames

_MOST_FRAMES, _MOST_SIDE, _FRAMES_AT_ONCE = 240, 854, 32
_SOUND_RATE, _MOST_SOUND_SECONDS, _RECORD_SECONDS = 48_000, 300, 10
_MILLISECOND = Fraction(1, 1000)


def preview(catalog: Catalog, sources: Sources, clip: Clip, source: bool, sound: bool) -> bytes:
    """Returns an MP4 of the stored frames, or of the source if that is asked for or none are."""
    members = {} if source else catalog.members(clip)
    try:
        if any(name.endswith(("mp4", "frames.npy", "jpg", "png")) for name in members):
            return _from_sample(members, sound)
        with reading_input(), tempfile.TemporaryDirectory() as scratch:
            path, record = sources.path(clip.record), sources.record(clip.record)
            start = (record and record.start) or 0
            span = clip.span or (
                start,
                min((record and record.end) or np.inf, start + _RECORD_SECONDS),
            )
            return _from_source(catalog, files.local_copy(path, scratch), span, sound)
    except BadInput as error:
        raise ClipkilnError(f"It cannot be played: {error.message}") from None


def _from_sample(members: dict[str, bytes], with_sound: bool) -> bytes:
    has_sound, has_masks = with_sound and flac.MEMBER in members, "masks.json" in members
    if "mp4" in members and not (has_sound or has_masks) and is_plain(members["mp4"]):
        return members["mp4"]
    meta = json.loads(members["json"])
    count, size = len(meta["frame_indices"]), tuple(meta["size"])
    positions, sound = _spread(0, count), None
    frames = _stored_frames(members, positions, size)
    if has_masks:
        frames = _with_masks(frames, members["masks.json"], positions, size)
    if has_sound:
        with flac.StoredSound(members[flac.MEMBER]) as stored:
            length = min(stored.length, _MOST_SOUND_SECONDS * stored.rate)
            sound = np.zeros((length, stored.channels), np.int16), stored.rate
            stored.fill(sound[0], 0)
    seconds = np.array([*positions, count]) / meta["fps"]
    return _encode(((frame, size) for frame in frames), (), size, seconds, sound)


def _stored_frames(
    members: dict[str, bytes], positions: list[int], size: Any
) -> Iterator[VideoFrame]:
    if "mp4" in members:
        yield from (frame for _, frame in stored_frames(members["mp4"], positions))
        return
    from clipkiln.reading.members import decode_frames  # it imports torch

    for start in range(0, len(positions), _FRAMES_AT_ONCE):
        for pixels in decode_frames(members, positions[start : start + _FRAMES_AT_ONCE], size):
            yield VideoFrame.from_ndarray(pixels, format="rgb24")


def _with_masks(
    frames: Iterable[VideoFrame], member: bytes, positions: list[int], size: Any
) -> Iterator[VideoFrame]:
    from clipkiln.masks import Masks, rle
    from clipkiln.masks.drawing import overlaid

    masks, numbers = Masks.from_json(member), json.loads(member)["frame_numbers"]
    colours = {object_id: colour for colour, object_id in enumerate(masks.object_ids)}
    for frame, position in zip(frames, positions, strict=True):
        objects = masks.frames.get(numbers[position], {}).items()
        pixels = scale(frame, (), Geometry(size), "rgb24").to_ndarray()
        drawn = overlaid(pixels, ((colours[key], rle.decode(mask)) for key, mask in objects))
        yield VideoFrame.from_ndarray(drawn, format="rgb24")


def _from_source(catalog: Catalog, path: str, span: Span, with_sound: bool) -> bytes:
    with open_source(path, folder_fps=catalog.config["folder_fps"]) as source:
        timeline, sound = source.timeline, None
        first, last = timeline.shown_at(np.array([span[0], span[1] - 0.003])).clip(0).tolist()
        indices = _spread(first, max(first, last) + 1)
        end = timeline.select(np.array(indices[-1:])).end_seconds
        seconds = np.array([*timeline.pts_seconds[indices], end])
        if with_sound and source.probe:
            length = round(min(end - seconds[0], _MOST_SOUND_SECONDS) * _SOUND_RATE)
            samples, start = (
                np.zeros((length, 2), np.int16),
                source.probe.start_seconds + seconds[0],
            )
            with contextlib.suppress(BadInput):  # damaged sound does not hide the picture
                if fill_from_source(source, _SOUND_RATE, samples, start):
                    sound = samples, _SOUND_RATE
        frames = zip(source.frames(indices), map(timeline.size_at, indices), strict=True)
        return _encode(frames, source.orientation, timeline.size_at(first), seconds, sound)


def _spread(start: int, end: int) -> list[int]:
    count = min(end - start, _MOST_FRAMES)
    return list(np.linspace(start, end - 1, count).round().astype(int).tolist())


def _encode(
    frames: Iterable[tuple[VideoFrame, Size]],
    orientation: tuple[str, ...],
    size: Size,
    seconds: Any,
    sound: tuple[Sound, int] | None,
) -> bytes:
    """Takes each frame with its displayed size. `seconds` has their times, and then the end."""
    canvas, buffer = _fitted(size, [min(_MOST_SIDE, max(size))] * 2), io.BytesIO()
    steps = np.diff(np.round((seconds - seconds[0]) * 1000)).clip(1).astype(int).tolist()
    with av.open(buffer, "w", "mp4") as container:
        stream = container.add_stream("libx264", None, {"crf": "20", "preset": "ultrafast"})
        stream.height, stream.width = canvas
        stream.codec_context.thread_count, stream.codec_context.time_base = 1, _MILLISECOND
        track = container.add_stream("aac", _SOUND_RATE, layout="stereo") if sound else None
        packets, time = [], 0
        for (frame, own), step in zip(frames, steps, strict=True):
            small = _on_canvas(frame, orientation, own, canvas)
            small.pts, small.time_base, time = time, _MILLISECOND, time + step
            stream.codec_context.colorspace = small.colorspace
            packets += stream.encode(small)
        for packet, step in zip([*packets, *stream.encode(None)], steps, strict=True):
            packet.duration = step
            container.mux(packet)
        if sound and track:
            stereo = np.ascontiguousarray(sound[0][:, [0, min(1, sound[0].shape[1] - 1)]])
            heard = AudioFrame.from_ndarray(stereo.reshape(1, -1), "s16", "stereo")
            heard.sample_rate, heard.pts = sound[1], 0
            container.mux([*track.encode(heard), *track.encode(None)])
    return buffer.getvalue()


def _on_canvas(
    frame: VideoFrame, orientation: tuple[str, ...], size: Size, canvas: Size
) -> VideoFrame:
    """Scales a frame to the canvas. One of another aspect gets black bars."""
    height, width = _fitted(size, canvas)
    if max(canvas[0] - height, canvas[1] - width) <= 2:
        return scale(frame, orientation, Geometry(size).resize(*canvas), "yuv")
    pixels = np.zeros((*canvas, 3), np.uint8)
    top, left = (canvas[0] - height) // 2, (canvas[1] - width) // 2
    small = scale(frame, orientation, Geometry(size).resize(height, width), "rgb24")
    pixels[top : top + height, left : left + width] = small.to_ndarray()
    return scale(VideoFrame.from_ndarray(pixels, format="rgb24"), (), Geometry(canvas), "yuv")


def _fitted(size: Size, box: Sequence[int]) -> Size:
    factor = min(box[0] / size[0], box[1] / size[1])
    return max(2, round(size[0] * factor / 2) * 2), max(2, round(size[1] * factor / 2) * 2)
