"""Control, depth, mask and reference media, with the frame times and geometry of their clip."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from av import VideoFrame

from clipkiln import files as storage
from clipkiln.errors import BadInput, UsageError
from clipkiln.fields.base import ClipField, Field, Files, SeeksOneFile
from clipkiln.fields.frames import Mp4Writer, Quality, png_bytes
from clipkiln.fields.members import Members, load
from clipkiln.geometry import Geometry, ResizeStep, Size
from clipkiln.manifests.paired import is_mask, member_stem
from clipkiln.records import Record
from clipkiln.video.corrections import Corrections
from clipkiln.video.depth import encode_deep
from clipkiln.video.display import same_aspect, turned
from clipkiln.video.opening import open_source
from clipkiln.video.plans import ClipPlan
from clipkiln.video.scaler import PixelFormat, scale
from clipkiln.video.source import Probe, Source
from clipkiln.video.timeline import TOLERANCE_SECONDS, FrameIndices, Timeline, forward_runs

_SAMPLE_KEYS = (
    *("key", "video", "images", "caption", "meta", "label", "padding", "audio", "latents"),
    *("features", "segments", "attention_mask", "latent_mask", "text_embedding"),
)


def paired_fields(
    columns: Sequence[str],
    quality: Quality,
    folder_fps: float,
    corrections: Corrections,
    has_masks: bool,
) -> list[Field]:
    stems = [member_stem(column) for column in columns]
    for column, stem in zip(columns, stems, strict=True):
        if column in _SAMPLE_KEYS or (has_masks and column == "masks") or stems.count(stem) > 1:
            raise UsageError(
                f"paired: a sample would have two entries called {column!r}. Rename that column, "
                "as to control or reference."
            )
    for_masks = Corrections("keep", deinterlace=False, background=(0, 0, 0))
    return [
        Paired(column, quality, folder_fps, for_masks if is_mask(column) else corrections)
        for column in columns
    ]


@dataclass(frozen=True)
class Paired(ClipField, SeeksOneFile):
    column: str
    quality: Quality
    folder_fps: float
    corrections: Corrections

    def identity(self) -> Any:
        quality = None if is_mask(self.column) else (self.quality.crf, self.quality.preset)
        return self.column, quality, self.folder_fps, self.corrections

    def candidates(self, path: str, named: Files) -> Iterator[str]:
        yield named.get(member_stem(self.column), "")

    def files(self, record: Record) -> Files:
        if path := next(self.candidates(record.path, record.files)):
            return {"paired": path}
        raise BadInput(
            "no_pair", f"its {self.column} holds no path. Fill it in, or remove the row."
        )

    def encode(self, plan: ClipPlan, source: Source, files: Files) -> Members:
        path = files["paired"]
        try:
            probe = _probe(path, storage.Stamper().stamp(path))
            with open_source(path, "pyav", self.folder_fps, probe, self.corrections) as pair:
                start = source.timeline.pts_seconds[plan.frame_indices[:1]]
                size = pair.timeline.size_at(pair.timeline.shown_at(start)[0])
                _check_aspect(size, plan.geometry.input_size)
                indices = _matching_frames(pair.timeline, source.timeline, plan.frame_indices)
                return self._members(replace(plan, colour=pair.colour), pair, indices)
        except BadInput as error:
            name = f"{self.column} ({storage.name(path)})"
            raise BadInput(error.reason, f"its {name} cannot be used: {error}") from None

    def _members(self, plan: ClipPlan, pair: Source, indices: FrameIndices) -> Members:
        stem = member_stem(self.column)
        if len(indices) == 1:
            (picture,) = self._pictures(pair, indices, plan.geometry, "rgb24")
            return {f"{stem}.png": png_bytes(picture)}
        if pair.deep:
            pictures = self._pictures(pair, indices, plan.geometry, "gray16le")
            return {f"{stem}.mp4": encode_deep(pictures, plan.fps)}
        with tempfile.TemporaryDirectory() as scratch:
            writer = Mp4Writer(plan, scratch, None if is_mask(self.column) else self.quality)
            for picture in self._pictures(pair, indices, plan.geometry, "yuv"):
                writer.add(picture)
            return {f"{stem}.mp4": load(writer.finish())["mp4"]}

    def _pictures(
        self, pair: Source, indices: FrameIndices, geometry: Geometry, pixels: PixelFormat
    ) -> Iterator[VideoFrame]:
        for run in forward_runs(indices):
            distinct, repeats = np.unique(run, return_counts=True)
            for frame, count in zip(pair.frames(distinct.tolist()), repeats, strict=True):
                if pair.deep or is_mask(self.column):  # a blend of two depths is on no surface
                    yield from [_unblended(frame, pair, geometry)] * count
                else:
                    yield from [scale(frame, pair.orientation, geometry, pixels)] * count


@functools.lru_cache(maxsize=8)
def _probe(path: str, stamp: storage.Stamp) -> Probe | None:
    """Reads through a paired video once, however many clips are cut from it."""
    with open_source(path) as pair:
        return pair.probe


def _unblended(frame: VideoFrame, pair: Source, geometry: Geometry) -> VideoFrame:
    from clipkiln.masks.resample import resample  # only masks pay for importing pycocotools

    size = turned((frame.height, frame.width), pair.orientation)
    pixels: PixelFormat = "gray16le" if pair.deep else "rgb24"
    upright = scale(frame, pair.orientation, Geometry(size), pixels).to_ndarray()
    whole = Geometry(size, (ResizeStep(*geometry.input_size), *geometry.steps))
    if pair.deep:
        picked = resample(upright, whole)
    else:
        picked = resample(upright.transpose(2, 0, 1), whole).transpose(1, 2, 0)
    return VideoFrame.from_ndarray(np.ascontiguousarray(picked), pixels)


def _check_aspect(pair: Size, source: Size) -> None:
    (height, width), (rows, columns) = pair, source
    if not same_aspect(pair, source):
        raise BadInput(
            "pair_aspect",
            f"it is {height}x{width} (aspect {width / height:.2f}), but the source is "
            f"{rows}x{columns} ({columns / rows:.2f}). Crop or pad it to the source's aspect.",
        )


def _matching_frames(pair: Timeline, source: Timeline, frames: FrameIndices) -> FrameIndices:
    """Returns the pair's frames that go with these of the source: by number, or else by time."""
    if pair.still:
        return np.zeros(1, np.int64)
    if len(pair) == len(source):
        return frames
    longer_frame = max(video.duration_seconds / len(video) for video in (pair, source))
    if abs(pair.duration_seconds - source.duration_seconds) > longer_frame - 2 * TOLERANCE_SECONDS:
        raise BadInput(
            "pair_length",
            f"it has {len(pair)} frames in {pair.duration_seconds:.2f} s, but the source has "
            f"{len(source)} in {source.duration_seconds:.2f} s. Make it from the whole source.",
        )
    return pair.shown_at(source.pts_seconds[frames])
