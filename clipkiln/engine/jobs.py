"""The job: one source's records, clips and members, which each stage of a batch adds to.

A job holds no pixels. Large members lie in its scratch folder until they are written.
"""

import dataclasses
import functools
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from clipkiln.annotations.answers import Answer
from clipkiln.annotations.base import Annotations
from clipkiln.engine.costs import Costs
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.members import Members, spooled
from clipkiln.records import Record
from clipkiln.store.filling import Filling
from clipkiln.store.outcomes import PLAN, ClipOutcome, Outcome, StoredSample
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Probe


class PendingClip(msgspec.Struct):
    """A clip on its way to being a sample. `reuse.decide` fills in all from `annotations` on."""

    content: str
    """The fingerprint of the source's bytes and of the clip's plan."""
    shape: tuple[int, int, int]
    span: tuple[float, float] | None = None
    frames: str = ""
    """The fingerprint of the source's bytes and of the clip's frames, whatever its geometry."""
    scores: dict[str, float] = {}
    unscored: list[str] = []
    """As in ClipOutcome."""
    plan: ClipPlan | None = None
    """None if the clip is known from an earlier run, and its source was not opened for it."""
    annotations: Annotations = msgspec.field(default_factory=Annotations)
    caption: str | None = None
    """The caption that the sample gets, if the settings may give it one of its own."""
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
        clip = cls(old.content, old.shape, old.span, old.frames, old.scores, old.unscored)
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
        """Returns the clip's record as the fields see it, with the clip's own caption."""
        return record if self.caption is None else dataclasses.replace(record, caption=self.caption)

    def outcome(self) -> ClipOutcome:
        kept = ClipOutcome(
            self.content, self.shape, self.scores, sample=self.sample, span=self.span,
            frames=self.frames, unscored=self.unscored,
            caption=None if self.caption is None else self.annotations.caption,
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
    files: list[dict[str, str]]
    """For each field, the paths of the other files that it reads, by role."""
    stamps: dict[str, str]
    """The stamp of each file that is read, by path, with the source's first."""
    revived: bool = False
    """Whether it was dropped as a duplicate, and is now the copy that stays."""
    clips: list[PendingClip] = []
    cuts_segments: bool = False
    """Whether each clip gets only its own part of the record's segments."""

    @property
    def rejected(self) -> bool:
        return self.outcome.status != "built"

    @property
    def sampled(self) -> bool:
        return bool(self.clips) or self.rejected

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

    def meta(self) -> dict[str, Any]:
        """Returns the record's part of a sample's `.json`.

        No value is ever null, since some readers fix each key's type from the first samples.
        """
        record = self.record
        meta: dict[str, Any] = {
            "source": record.source,
            "caption": record.caption or "",
            "split": self.outcome.split,
            "extra": record.extra,
        }
        if record.variants:
            meta["captions"] = [meta["caption"], *record.variants]
        if self.class_ids:
            meta |= {"labels": self.class_ids, "label_names": list(map(str, record.labels)) or [""]}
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
    answers: dict[str, Answer] = {}
    """What the annotators have said about the source, now or earlier, by question."""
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
    def sampled(self) -> bool:
        return all(pending.sampled for pending in self.records)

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
            clip.fields[number]: Missing(pending, clip, number)
            for pending, clip in self.clips()
            for number in clip.stale
            if number in field_numbers and clip.fields[number] not in self.members
        }

    def excerpt(self, wanted: Iterable[Missing]) -> "Job":
        """Returns a job of just these members' clips, which is all that making them needs."""
        clips = {id(clip): (pending, clip) for pending, clip, _ in wanted}.values()
        records: dict[str, PendingRecord] = {}
        for pending, clip in clips:
            if (key := pending.outcome.key) not in records:
                records[key] = replace(pending, clips=[])
            records[key].clips.append(clip)
        return replace(self, records=list(records.values()), previous=[], answers={})

    def questions(self, annotator_number: int) -> dict[str, PendingClip]:
        """Returns what this annotator has yet to be asked, with a clip for each question."""
        return {
            question: clip
            for _, clip in self.clips()
            if (question := clip.annotations.questions.get(annotator_number))
        }

    def clips(self) -> Iterator[tuple[PendingRecord, PendingClip]]:
        """Yields the clips of the records that are not rejected."""
        return ((one, clip) for one in self.records if not one.rejected for clip in one.clips)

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

    def spool_large_members(self, scratch: Callable[["Job"], str]) -> None:
        for name, members in self.members.items():
            if not isinstance(members, BadInput):
                self.members[name] = spooled(members, lambda: scratch(self))

    def absorb(self, copy: "Job") -> None:
        """Takes over what a worker has added. One that only made members returns no records."""
        self.records, self.probe = copy.records or self.records, copy.probe or self.probe
        self.scratch = copy.scratch
        self.digests = self.digests | copy.digests
        self.copies = self.copies | copy.copies
        self.members |= copy.members


class Writing(msgspec.Struct, eq=False):
    """How far a batch's write stage has come, so that another try can go on from there."""

    filling: Filling | None = None
    """The parts that it appends to, once it has begun."""
    in_turn: bool = False
    """Whether those are the parts that the batches before it have filled."""
    samples: dict[str, StoredSample] = {}
    """The samples that it has written, by key."""
    outcomes: str = ""
    """Once it is done, the file under `work/` that lists the batch's outcomes."""

    def advance(self, progress: tuple[Filling, dict[str, StoredSample]]) -> None:
        self.filling, samples = progress
        self.samples |= samples


class Batch(msgspec.Struct):
    """The jobs that go through the stages together."""

    number: int
    jobs: list[Job]
    costs: Costs = msgspec.field(default_factory=Costs)
    writing: Writing = msgspec.field(default_factory=Writing)

    def kept_clips(self) -> int:
        return sum(1 for job in self.jobs for _, clip in job.clips() if clip.fields)

    def written(self) -> "Part":
        records = [pending.outcome for job in self.jobs for pending in job.records]
        failed = [outcome for outcome in records if outcome.status == "failed"]
        return Part(self.writing.outcomes, self.costs, len(records), len(failed))


class Part(msgspec.Struct):
    """What the flow keeps of a batch that has been written."""

    path: str
    costs: Costs
    records: int
    failed: int
