"""What became of each record: all that a refresh needs to decide what it can reuse."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from clipkiln.records import Rejection
from clipkiln.store.views import View

# Causes that may pass by themselves, so that every build tries again.
TRANSIENT_REASONS = ("missing", "timeout", "io_error", "killed", "changed", "request_rejected")
DUPLICATE = "duplicate"
PLAN = "plan"


class Place(msgspec.Struct, frozen=True, array_like=True):
    """Where a sample's tar entries are stored. They can be copied into another tar as they are."""

    file: str
    offset: int
    size: int
    checksum: int


class StoredSample(msgspec.Struct, frozen=True):
    fingerprint: str
    fields: dict[str, list[str]]
    """The kinds of member (`txt`, `jpg`) that each field made, by the field's fingerprint."""
    place: Place


class Shaping(msgspec.Struct, frozen=True, omit_defaults=True):
    """How the edits have changed a clip's plan."""

    planned: tuple[float, float] | None = None
    remainder: tuple[float, float] | None = None
    """The seconds that the sampler chose, and those of them that a drop has left."""
    crop: tuple[float, float, float, float] | None = None
    withheld: tuple[tuple[float, float], ...] = ()
    """The dropped seconds beside the clip that were kept out of its sound and packets."""


class ClipOutcome(msgspec.Struct, frozen=True, omit_defaults=True):
    content: str
    """The fingerprint of the source's bytes and of the clip's plan."""
    shape: tuple[int, int, int]
    """The clip's number of frames, height and width."""
    scores: dict[str, float] = {}
    reason: str = ""
    """Why the clip is left out, as a short name; empty if it is not."""
    sample: StoredSample | None = None
    """The sample that was stored for the clip; None if it is filtered or not yet written."""
    span: tuple[float, float] | None = None
    """When the clip starts and ends in its source, in seconds."""
    message: str = ""
    status: str = "filtered"
    """These two go with `reason`."""
    refused_by: str = ""
    """PLAN if the transform cannot take it, DUPLICATE, or the fingerprint of a refusing field."""
    frames: str = ""
    """The fingerprint of the source's bytes and the clip's frames."""
    view: View | None = None
    """What it shows of the source's picture; None for all of it, as it is."""
    caption: str | None = None
    text: str | None = None
    """Its caption before and after `text.template`, if they may differ from the record's."""
    extra: dict[str, Any] = {}
    """Its columns from annotators and joins, apart from `scores`."""
    shaping: Shaping | None = None
    reach: tuple[float, float] | None = None
    """The seconds that its sound or its copied packets cover, if they go beyond `span`."""
    signature: bytes = b""
    """Its perceptual hashes, if `filter.duplicates=clips` has asked for them."""

    def columns(self) -> dict[str, Any]:
        """Returns its shape and span, as the table of clips names them."""
        (frames, height, width), (start, end) = self.shape, self.span or (None, None)
        return {"frames": frames, "height": height, "width": width, "start": start, "end": end}


class Facts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What probing found out about the part of a source that a record names."""

    frames: int
    duration: float
    height: int
    width: int
    fps: float
    colour: str = "sdr"
    interlaced: bool = False
    """Like `colour`, this describes the frames after any correction."""
    gaps: dict[str, float] = {}
    """The seconds that planning left out as transitions, and as too short scenes."""

    def columns(self) -> dict[str, Any]:
        """Returns the facts that the table of clips has."""
        return {
            "source_duration": self.duration,
            "source_fps": self.fps,
            "source_resolution": min(self.height, self.width),
            "source_aspect": self.width / self.height,
        }


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    source: str
    manifest: str
    line: int
    split: str
    fingerprint: str
    """The fingerprint of the record's columns and of the settings."""
    revision: int = 0
    """The `upgrade.REVISION` that made it."""
    meta: dict[str, Any] = {}
    """The record's caption, labels and extra columns, as a sample's `.json` has them."""
    row_digest: str = ""
    """The same, as a comparison in columns computes it; empty where that is not enough."""
    outside: str = ""
    """The fingerprint of what its source's edits and copies say about it; empty if nothing."""
    position: float | None = None
    """The position of its content among the shares of the splits, if that has placed it."""
    files: dict[str, str] = {}
    """Each input file's content digest by its stamp, source first; empty if it was not read."""
    source_bytes: int = 0
    span: str = ""
    """The fingerprint of its span; empty for the whole source."""
    classes: list[int] = []
    """The ids of its labels and of its segments' labels."""
    plan: str = ""
    """The fingerprint of what `facts` and `clips` depend on."""
    facts: Facts | None = None
    clips: list[ClipOutcome] = []
    signature: bytes = b""
    """The perceptual hash of its span, if a filter has asked for it."""
    attempt: str = ""
    """The fingerprint of the last work tried, so that a lasting rejection is not tried again."""
    status: str = "built"
    reason: str = ""
    message: str = ""

    @property
    def digest(self) -> str:
        """The content digest of its source; empty if that was not read."""
        return next(iter(self.files.values()), "")

    @property
    def is_duplicate(self) -> bool:
        return self.reason == DUPLICATE and bool(self.clips)  # a column's filter may share the name

    @property
    def is_rival(self) -> bool:
        """Whether it takes part in the judging of duplicates."""
        return self.status == "built" or self.is_duplicate

    @property
    def failures(self) -> list[str]:
        """The reasons for which it, or any of its clips, has failed."""
        parts: list[Outcome | ClipOutcome] = [self, *self.clips]
        return [one.reason for one in parts if one.status == "failed"]

    @property
    def may_mend(self) -> bool:
        """Whether a failure may pass by itself, or came before the record's files had stamps."""
        return any(one in TRANSIENT_REASONS or not self.fingerprint for one in self.failures)

    def samples(self) -> Iterator[tuple[str, ClipOutcome, StoredSample]]:
        for number, clip in enumerate(self.clips):
            if clip.sample is not None:
                yield sample_key(self.key, number), clip, clip.sample

    @property
    def fingerprints(self) -> str:
        """The fingerprints of its samples, joined."""
        return "".join([clip.sample.fingerprint for clip in self.clips if clip.sample])

    def rejected(self, status: str, reason: str, message: str) -> "Outcome":
        clips = [msgspec.structs.replace(clip, sample=None) for clip in self.clips]
        return msgspec.structs.replace(
            self, clips=clips, status=status, reason=reason, message=f"{self.source}: {message}"
        )

    def rejection(self) -> Rejection:
        return Rejection(
            source=self.source,
            manifest=self.manifest,
            line=self.line,
            status=self.status,
            reason=self.reason,
            message=self.message,
        )

    def clip_rejections(self) -> Iterator[tuple[ClipOutcome, Rejection]]:
        """Yields the clips that are left out one by one, each with its span in its message."""
        for number, clip in enumerate(self.clips if self.clips[1:] else ()):
            if clip.reason:
                where = "{:.2f} s to {:.2f} s".format(*clip.span) if clip.span else f"clip {number}"
                message = f"{self.source}, {where}: {clip.message or clip.reason}"
                own = {"status": clip.status, "reason": clip.reason, "message": message}
                yield clip, msgspec.structs.replace(self, **own).rejection()


def sample_key(record_key: str, clip_number: int) -> str:
    return f"{record_key}_{clip_number:04}"


def pair_by_key(old: Iterator[Outcome], new: Iterator[Outcome]) -> Iterator[tuple[Any, Any]]:
    """Pairs the outcomes of two streams that are sorted by key, with None for a missing side."""
    earlier = next(old, None)
    for later in new:
        while earlier and earlier.key < later.key:
            yield earlier, None
            earlier = next(old, None)
        if earlier and earlier.key == later.key:
            yield earlier, later
            earlier = next(old, None)
        else:
            yield None, later
    yield from ((gone, None) for gone in itertools.chain([earlier], old) if gone)


def same_samples(old: Outcome, new: Outcome) -> bool:
    return old.fingerprints == new.fingerprints


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Outcome).decode
