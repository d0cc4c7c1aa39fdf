"""The kinds of field, by what they are made from. Each kind runs in its own stage of the flow.

Fields are pickled to decode workers, so they load models lazily and import torch inside methods.
"""

import dataclasses
import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from clipkiln.errors import BadInput
from clipkiln.fields.members import Members
from clipkiln.geometry import Geometry
from clipkiln.records import Record, record_span
from clipkiln.video.plans import ClipPlan
from clipkiln.video.scaler import PixelFormat
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

if TYPE_CHECKING:
    from clipkiln.models.device import Device

Files = Mapping[str, str]
"""Paths by role."""


class Reads(enum.Flag):
    """What a field's members are made from. They are made again only when that changes."""

    COLUMNS = enum.auto()
    """The record's columns, as `Field.inputs` gives them."""
    FILES = enum.auto()
    """The content of the files that `Field.files` names."""
    CLIP = enum.auto()
    """The source's content, and the clip's frames and geometry."""
    PIXELS = enum.auto()
    """Decoded pictures, which also depend on `decoder` and `engine`."""


class Field:
    """A step that makes some of a sample's tar members."""

    reads: ClassVar[Reads]
    on_device: ClassVar[bool] = False
    """Whether it runs in the process that owns the torch device."""

    def identity(self) -> Any:
        """The settings that the members depend on, as JSON values. Called once a run."""
        return dataclasses.asdict(self) if dataclasses.is_dataclass(self) else vars(self)

    def inputs(self, record: Record) -> Any:
        """What the members depend on in the record, as JSON values."""
        return None

    def files(self, record: Record) -> Files:
        """The files or folders that it reads, under roles of its own. May raise BadInput."""
        return {}


class SeeksOneFile:
    """A field whose `files` is the first of some paths that exists. A refresh checks it faster."""

    def candidates(self, path: str, named: Files) -> Iterator[str]:
        """Yields those paths, for the record with this `path` and these `files`."""
        raise NotImplementedError


def whole_record(record: Record) -> Any:
    """Returns all that a user's field can read of a record, as JSON values."""
    columns = (record.source, record.caption, record.labels, record.segments, record.extra)
    return *columns, record_span(record), record.path


class RecordField(Field):
    """Made from the manifest's columns, and the same for all of a record's clips."""

    reads = Reads.COLUMNS

    def inputs(self, record: Record) -> Any:
        return whole_record(record)

    def encode(self, record: Record) -> Members:
        raise NotImplementedError(f"{type(self).__name__} must define encode(record)")

    def encode_batch(
        self, records: Sequence[Record], device: "Device | None"
    ) -> Sequence[Members | BadInput]:
        results: list[Members | BadInput] = []
        for record in records:
            try:
                results.append(self.encode(record))
            except BadInput as rejection:
                results.append(rejection)
        return results


class FileField(Field):
    """Made from other files, in an isolated worker, and the same for all of a record's clips."""

    reads = Reads.FILES

    def encode(self, record: Record, files: Files) -> Members:
        """`files` holds local copies of those that `self.files` named."""
        raise NotImplementedError


class ClipField(Field):
    """Made for each clip from its plan and other files, in an isolated worker."""

    reads = Reads.CLIP | Reads.FILES

    @property
    def narrows(self) -> bool:
        """Whether it has a say in which frames are chosen."""
        return type(self).usable_frames is not ClipField.usable_frames

    def usable_frames(self, record: Record, source: Source, files: Files) -> FrameIndices | None:
        """The only frames that the sampler may choose, in order; None for all."""
        return None

    def encode(self, plan: ClipPlan, source: Source, files: Files) -> Members:
        raise NotImplementedError


@dataclass(frozen=True)
class Tap:
    """The pictures that a field wants from a source, in the order it wants them."""

    frame_indices: FrameIndices
    geometry: Geometry
    pixels: PixelFormat = "rgb24"


class Sink(Protocol):
    """Takes a tap's pictures one at a time."""

    def add(self, frame: VideoFrame) -> None: ...

    def finish(self) -> Members: ...


class PixelField(Field):
    """Made for each clip from its pictures."""

    reads = Reads.CLIP | Reads.PIXELS

    def tap(self, plan: ClipPlan) -> Tap:
        return Tap(plan.frame_indices, plan.geometry)

    def copy(self, plan: ClipPlan, source: Source, scratch: str) -> Members | None:
        """Returns the members if they can be taken from the source without decoding it."""
        return None

    def open(self, plan: ClipPlan, scratch: str, device: "Device | None") -> Sink:
        """Override this instead of `encode` to stream clips that are too long for memory."""
        return _WholeClip(self, plan)

    def encode(self, plan: ClipPlan, frames: NDArray[np.uint8]) -> Members:
        """`frames` is RGB, shaped (T, H, W, 3)."""
        raise NotImplementedError(f"{type(self).__name__} must define encode(plan, frames)")


class _WholeClip:
    def __init__(self, field: PixelField, plan: ClipPlan) -> None:
        self._field, self._plan = field, plan
        self._frames: list[NDArray[Any]] = []

    def add(self, frame: VideoFrame) -> None:
        self._frames.append(frame.to_ndarray())

    def finish(self) -> Members:
        return self._field.encode(self._plan, np.stack(self._frames))
