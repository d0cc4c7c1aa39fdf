"""Fills in each clip's row from the edits, joins and annotators, and applies the filters to it."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from clipkiln.annotations.base import Annotator
from clipkiln.annotations.clip_edits import ClipEdit, RecordEdits
from clipkiln.annotations.edits import Edits
from clipkiln.annotations.joins import JoinRow, rows_for_clip
from clipkiln.annotations.questions import question
from clipkiln.annotations.rows import InputColumns
from clipkiln.annotations.template import Template
from clipkiln.errors import BadInput, Filtered, UsageError
from clipkiln.filters import EDITED, Condition, first_refusals
from clipkiln.manifests.subtitles import SUBTITLES, Cue, text_between
from clipkiln.records import Record
from clipkiln.store import upgrade
from clipkiln.store.answers import Answers, Question
from clipkiln.store.columns import BUILT_IN, EXTRA
from clipkiln.store.outcomes import ClipOutcome

EDITED_OUT = "edit"


class Annotations(msgspec.Struct):
    """What is known about a clip, and what the annotators have yet to be asked."""

    caption: str | None = None
    """The caption before `text.template`: a person's, a model's or the manifest's."""
    text: str | None = None
    """The caption that the sample gets; None if it is sure to be the record's."""
    variants: list[str] = []
    """The sample's other captions, which go with `text`."""
    scores: dict[str, float] = {}
    extra: dict[str, Any] = {}
    """The other columns from annotators and joins."""
    embedding: bytes = b""
    questions: dict[int, Question] = {}
    """The questions that have no answer yet, by their annotator's number."""
    refusal: BadInput | None = None


@dataclass(slots=True)
class Candidate:
    """A clip that is put to `Curation.judge`, which fills in its `row` and what is `known`."""

    record: Record
    row: dict[str, Any]
    clip: ClipOutcome
    joined: Sequence[JoinRow]
    answers: Answers
    edit: ClipEdit
    cues: Sequence[Cue]
    known: Annotations = field(default_factory=Annotations)
    edited: bool = False

    @property
    def is_open(self) -> bool:
        """Whether it is neither refused nor waiting for an answer."""
        return not (self.known.refusal or self.known.questions)


@dataclass(frozen=True)
class Curation:
    """The settings that caption, score and drop single clips."""

    annotators: Sequence[Annotator]
    """In the order in which they are asked. One is never asked about a clip that is dropped."""
    identities: Sequence[str]
    """The fingerprint of each annotator's code and settings."""
    scores: Sequence[str]
    """The columns that are scores."""
    stored_scores: Sequence[str]
    conditions: Sequence[Condition]
    edits: Edits
    template: Template | None
    inputs: InputColumns = field(default_factory=InputColumns)

    @property
    def captioners(self) -> list[int]:
        """The numbers of the annotators that write captions."""
        return [n for n, each in enumerate(self.annotators) if "caption" in (each.columns or ())]

    @property
    def named_columns(self) -> set[str]:
        """The columns that the conditions and the template read."""
        named = set[str]().union(*(condition.columns for condition in self.conditions))
        return named | (self.template.columns if self.template else set())

    def edits_of(self, record: Record) -> RecordEdits:
        return self.edits.of_record(record.source, record.caption)

    def replaces_caption(self, record: Record) -> bool:
        """Whether the record's clips may get other captions than its own."""
        return bool(self.captioners) or self.edits_of(record).has_captions

    def record_row(self, record: Record, split: str, class_ids: list[int]) -> dict[str, Any]:
        """Returns the columns that all of a record's clips share, before its source is opened."""
        row = self.inputs.of_record(record, split, class_ids)
        if not self.replaces_caption(record):
            row["caption_length"] = len(record.caption or "")
            if not self.template:
                row["caption"] = record.caption or ""
        return row

    def judge(self, candidates: Sequence[Candidate]) -> None:
        """Adds columns one annotator at a time, and applies each condition once it has its own.

        A clip waits, unrefused, at the first annotator that has yet to answer.
        """
        for candidate in candidates:
            self._begin(candidate)
        for number in range(len(self.annotators)):
            self._filter(candidates)
            for candidate in candidates:
                self._apply(number, candidate)
        for candidate in candidates:
            self._finish(candidate)
        self._filter(candidates)

    def _begin(self, candidate: Candidate) -> None:
        known, row, span = candidate.known, candidate.row, candidate.clip.span
        edit = candidate.edit
        known.caption = edit.caption or candidate.record.caption
        candidate.edited = row[EDITED] = edit.caption is not None
        if edit.drop:
            known.refusal = Filtered(EDITED_OUT, "the edits file drops it.")
        if not self.captioners:
            row["caption_length"] = len(known.caption or "")
        if self.inputs.joined:
            known.extra = dict.fromkeys(sorted(self.inputs.joined), "")
            for joined in rows_for_clip(candidate.joined, row["key"], span):
                known.extra |= {column: text for column, text in joined.cells.items() if text}
            if candidate.cues:
                known.extra[SUBTITLES] = text_between(candidate.cues, *span or (0, math.inf))
            row |= self.inputs.cells(known.extra, self.inputs.joined)

    def _apply(self, number: int, candidate: Candidate) -> None:
        """Adds an annotator's answer, or notes the question. A refused clip asks nothing."""
        annotator, known = self.annotators[number], candidate.known
        if annotator.skips(known.caption or "", candidate.edited):
            return
        asked = question(annotator, self.identities[number], candidate.clip, known.caption or "")
        if (answer := candidate.answers.get(asked)) is None:
            if not known.refusal:
                known.questions[number] = asked
            return
        try:
            if answer.reason:
                raise answer.error()
            values = annotator.interpret(upgrade.answer_values(answer.value, annotator.columns))
        except BadInput as failure:
            known.refusal = failure if candidate.is_open else known.refusal
            return
        for name, value in (dict.fromkeys(annotator.columns or ()) | dict(values)).items():
            self._add(annotator, candidate, name, value)

    def _add(self, annotator: Annotator, candidate: Candidate, name: str, value: Any) -> None:
        known = candidate.known
        if name == "caption" and annotator.columns:
            known.caption = known.caption if candidate.edited or value is None else value
        elif isinstance(value, bytes):
            known.embedding = value
        else:
            is_input = name in self.inputs.manifest or name in self.inputs.joined
            if name not in self.scores and (is_input or name.lower() in BUILT_IN):
                raise UsageError(
                    f"{type(annotator).__name__} gives the column {name!r}, which the clips "
                    "already have. Give one of the two another name."
                )
            candidate.row[name.lower()] = value
            if not is_input:
                candidate.row[EXTRA + name.lower()] = value
            if value is not None:
                is_score = name in self.scores and not isinstance(value, str)
                (known.scores if is_score else known.extra)[name] = value

    def _finish(self, candidate: Candidate) -> None:
        known, record, row = candidate.known, candidate.record, candidate.row
        if self.template:
            own = dataclasses.replace(record, extra=record.extra | known.extra)
            known.text = self.template.fill(own, known.caption, row)
            known.variants = self.template.variants(own, known.caption, row)
        elif self.replaces_caption(record):
            known.text = known.caption
            known.variants = list(record.variants) if known.text == record.caption else []
        row["caption"] = (known.caption if known.text is None else known.text) or ""
        row["caption_length"] = len(known.caption or "")
        for name in (name for condition in self.conditions for name in condition.columns):
            row.setdefault(name, None)

    def _filter(self, candidates: Sequence[Candidate]) -> None:
        undecided = [each for each in candidates if each.is_open] if self.conditions else []
        refusals = first_refusals(self.conditions, [candidate.row for candidate in undecided])
        for candidate, refusal in zip(undecided, refusals, strict=True):
            candidate.known.refusal = refusal

    def meta(self, record: Record, known: Annotations) -> dict[str, Any]:
        """Returns what the annotations add to, or replace in, the sample's `.json`."""
        meta: dict[str, Any] = {} if known.text is None else {"caption": known.text}
        if known.text is not None and (known.variants or record.variants):
            meta["captions"] = [known.text, *known.variants]
        if names := self.stored_scores:
            meta["scores"] = {name: known.scores[name] for name in names if name in known.scores}
        return meta | ({"extra": record.extra | known.extra} if known.extra else {})
