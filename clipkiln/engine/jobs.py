"""The job: one source's records, clips and members, which each stage of a batch adds to.

A job holds no pixels. Large members lie in its scratch folder until they are written.
"""

import dataclasses
import functools
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from clipkiln.annotations.curation import Annotations
from clipkiln.annotations.joins import JoinRow
from clipkiln.engine.costs import Costs
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.members import Members, spooled
from clipkiln.manifests.columnar import to_record
from clipkiln.manifests.subtitles import Cue
from clipkiln.records import Record, Rejection
from clipkiln.store.answers import Answers, Question
from clipkiln.store.outcomes import PLAN, ClipOutcome, Outcome, Shaping, StoredSample
from clipkiln.store.parts import PartWriter
from clipkiln.store.views import View
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Probe

_DRAFT = "draft"


RowCells = tuple[str, str, str, int, str, str]
"""A scanned row's source, path, manifest, line and content, and its digest."""
SourceRows = tuple[str, list[bytes]]
"""A source's key, and its rows' cells as MessagePack."""


class Row(NamedTuple):
    record: Record
    digest: str
    """What its outcome gets as `row_digest`."""

    @classmethod
    def decode(cls, data: bytes) -> "Row":
        *cells, digest = msgspec.msgpack.decode(data)
        return cls(to_record(*cells), digest)


class PendingClip(msgspec.Struct):
    """A clip on its way to being a sample. `staleness.decide` sets all from `annotations` on."""

    content: str
    """The fingerprint of the source's bytes and of the clip's plan."""
    shape: tuple[int, int, int]
    span: tuple[float, float] | None = None
    frames: str = ""
    """The fingerprint of the source's bytes and of the clip's frames, whatever its geometry."""
    view: View | None = None
    shaping: Shaping | None = None
    reach: tuple[float, float] | None = None
    signature: bytes = b""
    plan: ClipPlan | None = None
    """None if the clip is known from an earlier run, and its source was not opened for it."""
    annotations: Annotations = msgspec.field(default_factory=Annotations)
    meta: dict[str, Any] = {}
    """What its annotations add to, or replace in, the sample's `.json`."""
    refusal: BadInput | None = None
    """Why the clip is left out, if it is."""
    refused_by: str = ""
    """As in ClipOutcome; empty if a filter refused it, which is decided anew each time."""
    fields: list[str] = []
    """The fingerprint of each field's members; empty if the clip is not to be stored."""
    stale: list[int] = []
    """The numbers of the fields whose members no stored sample has."""
    fingerprint: str = ""
    """The fingerprint of the whole sample."""
    sample: StoredSample | None = None
    """The sample, if an earlier run has stored it as it would be now."""

    @classmethod
    def recalled(cls, old: ClipOutcome) -> "PendingClip":
        clip = cls(old.content, old.shape, old.span, old.frames, old.view, old.shaping, old.reach)
        clip.signature = old.signature
        if old.refused_by == PLAN:
            clip.refuse(Filtered(old.reason, old.message), PLAN)
        return clip

    @property
    def unfit(self) -> bool:
        """Whether the transform cannot take the clip, so that it has no plan."""
        return self.refused_by == PLAN

    def refuse(self, error: BadInput, by: str = "") -> None:
        """Leaves this clip out, and not the rest of its record."""
        self.refusal, self.refused_by = error, by
        self.fields, self.stale, self.sample = [], [], None

    def record(self, record: Record) -> Record:
        """Returns the record as record fields see it, with the clip's own caption and columns."""
        own: dict[str, Any] = {n: self.meta[n] for n in ("caption", "extra") if n in self.meta}
        own |= {"variants": tuple(self.meta["captions"][1:])} if "captions" in self.meta else {}
        return dataclasses.replace(record, **own) if own else record

    def outcome(self) -> ClipOutcome:
        known = self.annotations
        kept = ClipOutcome(
            self.content, self.shape, known.scores, sample=self.sample, span=self.span,
            frames=self.frames, view=self.view, text=known.text, extra=known.extra,
            caption=None if known.text is None else known.caption, shaping=self.shaping,
            reach=self.reach, signature=self.signature,
        )  # fmt: skip
        if (error := self.refusal) is None:
            return kept
        why = {"reason": error.reason, "message": error.message, "status": error.status}
        return replace(kept, refused_by=self.refused_by, **why)


class PendingRecord(msgspec.Struct):
    """A record that is new or has changed, and so has to be built or looked at again."""

    record: Record
    outcome: Outcome
    """What is known of the record so far, apart from its clips."""
    class_ids: list[int]
    """The class ids of its labels; [-1] for an unlabelled record in a labelled dataset."""
    segment_class_ids: list[int] | None
    files: list[dict[str, str]] = []
    """For each field, the paths of the other files that it reads, by role."""
    stamps: dict[str, str] = {}
    """The stamp of each file that is read, by path, with the source's first."""
    joined: list[JoinRow] = []
    """The rows of `join=` that may be about its clips."""
    cues: list[Cue] = []
    """The subtitles beside its source."""
    revived: bool = False
    """Whether it was dropped as a duplicate, and is now the copy that stays."""
    clips: list[PendingClip] = []
    cuts_segments: bool = False
    """Whether each clip gets only its own part of the record's segments."""
    split_by_content: bool = False
    """Whether its split is known only once its source has been hashed."""
    alone: bool = True
    """Whether no record names another span of its source."""

    @property
    def rejected(self) -> bool:
        return self.outcome.status != "built"

    @property
    def sampled(self) -> bool:
        return bool(self.clips) or self.rejected

    @property
    def has_questions(self) -> bool:
        return any(clip.annotations.questions for clip in self.clips)

    def without_clips(self) -> "PendingRecord":
        """Returns a light copy, to send to a worker beside one of the clips."""
        return replace(self, clips=[], joined=[], cues=[])

    def reject(self, error: BadInput) -> None:
        self.outcome = self.outcome.rejected(error.status, error.reason, error.message)

    def reject_if_empty(self) -> None:
        """Rejects a record whose clips are all refused, for its first failure or else filter."""
        refusals = [clip.refusal for clip in self.clips if clip.refusal]
        if refusals and len(refusals) == len(self.clips):
            self.reject(next((one for one in refusals if one.status == "failed"), refusals[0]))

    def apply_errors(self, errors: dict[str, BadInput]) -> None:
        """`errors` holds what the fields have raised, by the fingerprint of their members."""
        for clip in self.clips:
            for name in clip.fields:
                if isinstance(errors.get(name), Filtered):
                    clip.refuse(errors[name], name)
                    break
        self.reject_if_empty()
        for name in (name for clip in self.clips for name in clip.fields):
            if name in errors:
                return self.reject(errors[name])

    def result(self) -> Outcome:
        """Returns the outcome with its clips, as it is stored."""
        clips = [clip.outcome() for clip in self.clips]
        if self.rejected:
            clips = [replace(clip, sample=None) for clip in clips]
        return replace(self.outcome, clips=clips)

    def columns(self) -> dict[str, Any]:
        """Returns what the table of clips needs of `meta`."""
        record = self.record
        meta: dict[str, Any] = {"caption": record.caption or "", "extra": record.extra}
        if self.class_ids:
            meta |= {"labels": self.class_ids, "label_names": list(map(str, record.labels)) or [""]}
        return meta

    def meta(self) -> dict[str, Any]:
        """Returns the record's part of a sample's `.json`.

        No value is ever null, since some readers fix each key's type from the first samples.
        """
        record = self.record
        meta = {"source": record.source, "split": self.outcome.split} | self.columns()
        if record.variants:
            meta["captions"] = [meta["caption"], *record.variants]
        if self.segment_class_ids is not None:
            meta["segments"] = [
                {"start": float(s.start), "end": float(s.end), "label": s.label or "", "class": i}
                for s, i in zip(record.segments, self.segment_class_ids, strict=True)
            ]
        return meta


class Missing(NamedTuple):
    """One field's members that have to be made, and the clip that they are for."""

    pending: PendingRecord
    clip: PendingClip
    field_number: int


def draft_name(content: str, maker: int) -> str:
    """Names the members that a maker has made of a clip before they were asked for."""
    return f"{_DRAFT} {content} {maker}"


class Job(msgspec.Struct, dict=True):
    """The pending records that share a source. A worker is sent a copy, and returns it."""

    key: str
    path: str
    records: list[PendingRecord]
    previous: list[Outcome]
    """What earlier runs made from this source. Their samples are all readable."""
    digests: dict[str, str]
    """The content digest of each file that has been read, now or earlier, by stamp."""
    scratch: str = ""
    copies: dict[str, str] = {}
    """The local path of each file that has been opened, which for a URL is a download."""
    probe: Probe | None = None
    members: dict[str, Members | BadInput] = {}
    """What has been made in this run, by field fingerprint."""
    answers: Answers = msgspec.field(default_factory=Answers)
    """What has been found out about the source, now or earlier."""
    analysed: Answers = msgspec.field(default_factory=Answers)
    """What a worker has found out during its call."""
    costs: Costs = msgspec.field(default_factory=Costs)
    lost_workers: int = 0
    shown_as_done: bool = False
    blind: bool = False
    """Whether to plan the clips without looking at any pixel, as `plan` first does."""

    @property
    def source_bytes(self) -> int:
        return self.records[0].outcome.source_bytes

    @property
    def digest(self) -> str:
        """The source's content digest; empty until it is known."""
        return self.digests.get(self.records[0].stamps.get(self.path, ""), "")

    @property
    def is_done(self) -> bool:
        """Whether every clip is either refused or already stored as it would be now."""
        stored = (clip.sample or clip.refusal for _, clip in self.clips())
        return not self.unsampled_records() and all(stored)

    def is_heavy(self, device_fields: Container[int]) -> bool:
        """Whether it has to open a file or to ask a model."""
        asks = any(pending.has_questions for pending in self.live_records())
        return bool(self.unsampled_records() or asks or self.missing(device_fields))

    def knows_files_of(self, pending: PendingRecord) -> bool:
        return all(stamp in self.digests for stamp in pending.stamps.values())

    def unsampled_records(self) -> list[PendingRecord]:
        return [pending for pending in self.records if not pending.sampled]

    def live_records(self) -> list[PendingRecord]:
        """Returns the records that are not rejected."""
        return [pending for pending in self.records if not pending.rejected]

    @functools.cached_property
    def stored(self) -> dict[str, StoredSample]:
        """Earlier samples, by their fingerprint, their clip's content and each field's."""
        found: dict[str, StoredSample] = {}
        for old in self.previous:
            for _, clip, sample in old.samples():
                found |= dict.fromkeys([sample.fingerprint, clip.content, *sample.fields], sample)
        return found

    @functools.cached_property
    def refusals(self) -> dict[str, Filtered]:
        """What fields have raised for clips in earlier runs, by the field's fingerprint."""
        clips = (clip for old in self.previous for clip in old.clips if clip.refused_by)
        return {clip.refused_by: Filtered(clip.reason, clip.message) for clip in clips}

    def missing(self, field_numbers: Container[int]) -> dict[str, Missing]:
        """Returns the stale members of these fields that are not yet made, by fingerprint."""
        return {
            clip.fields[number]: Missing(light, clip, number)
            for pending in self.live_records()
            for light in [pending.without_clips()]
            for clip in pending.clips
            for number in clip.stale
            if number in field_numbers and clip.fields[number] not in self.members
        }

    def questions(self, annotator: int) -> dict[Question, tuple[PendingRecord, PendingClip]]:
        """Returns what the annotator with this number has yet to be asked, each with a clip."""
        return {
            question: (pending, clip)
            for pending, clip in self.clips()
            if (question := clip.annotations.questions.get(annotator))
        }

    def clips(self) -> Iterator[tuple[PendingRecord, PendingClip]]:
        """Yields the clips of the records that are not rejected."""
        return ((pending, clip) for pending in self.live_records() for clip in pending.clips)

    def failures(self) -> int:
        """Returns about how many of the records have failed so far, for showing progress."""
        errors = (one for one in self.members.values() if isinstance(one, BadInput))
        failed = [one for one in self.records if one.outcome.status == "failed"]
        return len(failed or [error for error in errors if error.status == "failed"][:1])

    def apply_errors(self) -> None:
        """Drops each clip that a field has filtered. Any other error fails the whole record."""
        errors = {name: one for name, one in self.members.items() if isinstance(one, BadInput)}
        for pending in self.records:
            if errors and not pending.rejected:
                pending.apply_errors(errors)

    def take_drafts(self, missing: Mapping[str, Missing]) -> dict[str, Missing]:
        """Gives drafts the names under which they are missing, and returns what is still so."""
        for name, (_, clip, maker) in missing.items():
            if (draft := draft_name(clip.content, maker)) in self.members:
                self.members[name] = self.members.pop(draft)
        return {name: each for name, each in missing.items() if name not in self.members}

    def spool_large_members(self) -> None:
        for name in self.members:
            self.spool(name)

    def spool(self, name: str) -> None:
        """Moves large members to the disk, and any drafts, of which a whole batch's may wait."""
        if not isinstance(members := self.members[name], BadInput):
            self.members[name] = spooled(members, lambda: self.scratch, name.startswith(_DRAFT))

    def absorb(self, copy: "Job") -> None:
        """Takes over what a worker has added. One that only made members returns no records."""
        if copy.records:
            self.records, self.previous = copy.records, copy.previous
            self.__dict__.clear()  # what was cached about `previous`
        self.probe = copy.probe or self.probe
        self.digests = self.digests | copy.digests
        self.copies = self.copies | copy.copies
        self.members |= copy.members
        self.answers.update(copy.analysed)


class Batch(msgspec.Struct):
    """The jobs that go through the stages together."""

    number: int
    jobs: list[Job]
    rows: list[SourceRows] = []
    """New sources that have yet to become jobs. What they give instead is in the next two."""
    settled: list[Outcome] = []
    repeats: list[Rejection] = []
    fair_share: int = 0
    """The bytes of sources that fall to each worker in all; 0 if nothing is to be made ahead."""
    costs: Costs = msgspec.field(default_factory=Costs)
    parts: PartWriter | None = None
    """Set once the write stage has begun, so that another try goes on from there."""
    outcomes: list[tuple[str, bytes]] = []
    """Once it is written, each record's key and its encoded outcome."""

    def kept_clips(self) -> int:
        return sum(1 for job in self.jobs for _, clip in job.clips() if clip.fields)

    def written(self) -> "Part":
        records = [
            *self.settled,
            *(pending.outcome for job in self.jobs for pending in job.records),
        ]
        failed = [outcome for outcome in records if outcome.status == "failed"]
        return Part(self.outcomes, self.repeats, self.costs, len(failed))


class Part(msgspec.Struct):
    """What the flow keeps of a batch that has been written."""

    outcomes: list[tuple[str, bytes]]
    repeats: list[Rejection]
    costs: Costs
    failed: int
