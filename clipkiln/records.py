"""The records and rejections that a manifest reader yields."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Segment:
    """An annotated stretch of a video, in seconds."""

    start: float
    end: float
    label: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One manifest entry."""

    source: str
    """The video, image or frame folder, as written, less secrets and private folders."""
    path: str
    """The absolute path or URL of `source`."""
    manifest: str = ""
    line: int = 0
    """The line in the manifest, from 1; in a format without lines, the position of the entry."""
    caption: str | None = None
    variants: tuple[str, ...] = ()
    """Its other captions, among which the reader draws."""
    labels: tuple[str | int, ...] = ()
    """Class names, or class ids counted from 0."""
    start: float | None = None
    end: float | None = None
    """The span to use, in seconds from the source's first frame; `end` is exclusive."""
    first_frame: int | None = None
    frame_count: int | None = None
    """The span to use, in frames counted from 0."""
    split: str | None = None
    segments: tuple[Segment, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    """Other files or folders that the record is built from, by role (`masks`, `subtitles`)."""
    subtitles_stamp: str = ""
    """Changes whenever the file `files["subtitles"]` may have changed."""
    extra: dict[str, Any] = field(default_factory=dict)
    """The manifest's other columns, as JSON values."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejection:
    """A record that is not in the dataset, and why."""

    source: str
    manifest: str
    line: int
    reason: str
    message: str
    """The cause and the remedy, without the manifest and line."""
    status: str = "failed"

    def __str__(self) -> str:
        place = f"{self.manifest}:{self.line}" if self.line else self.manifest
        return f"{place}: {self.message}"


def record_span(record: Record) -> tuple[float | None, float | None, int | None, int | None]:
    """Returns the part of its source that a record names, in seconds and in frames."""
    return record.start, record.end, record.first_frame, record.frame_count
