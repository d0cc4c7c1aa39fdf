"""Puts together all that is said about a clip: by edits, by annotators and by the manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clipkiln.annotations.answers import Answer
from clipkiln.annotations.base import Annotations, Annotator
from clipkiln.annotations.captions import Captioner
from clipkiln.annotations.edits import Edits
from clipkiln.annotations.template import Template
from clipkiln.errors import BadInput, Filtered
from clipkiln.filters import Filters
from clipkiln.records import Record
from clipkiln.store.outcomes import ClipOutcome
from clipkiln.video.analysis.measures import MEASURES

EDITED_OUT = "edit"


@dataclass(frozen=True)
class Curation:
    """The settings that caption, score and drop single clips."""

    annotators: Sequence[Annotator]
    """In the order in which they are asked. One is never asked about a clip that is dropped."""
    measures: Sequence[str]
    """The scores that are needed and need no model."""
    stored_scores: Sequence[str]
    """The scores that go into each sample."""
    filters: Filters
    edits: Edits
    template: Template | None

    @property
    def captioner(self) -> int | None:
        """The captioner's number among the annotators."""
        numbers = (n for n, one in enumerate(self.annotators) if isinstance(one, Captioner))
        return next(numbers, None)

    def identity(self) -> list[Any]:
        """Returns the settings that can change any record's outcome; none if all are off."""
        asked = [
            (one.identity, one.settings.when if isinstance(one, Captioner) else None)
            for one in self.annotators
        ]
        parts = (asked, self.stored_scores, self.template and self.template.text)
        return [parts] if any(parts) else []

    def edits_of(self, record: Record) -> list[Any]:
        """Returns the edits of the record's source, apart from their line numbers."""
        return [(e.start, e.end, e.drop, e.caption) for e in self.edits.of(record.source)]

    def replaces_caption(self, record: Record) -> bool:
        """Whether the record's clips may get other captions than its own."""
        edits = self.edits.of(record.source)
        return self.captioner is not None or any(edit.caption for edit in edits)

    def check_record(self, record: Record) -> None:
        """Raises what the filters have against a record, before any of its clips is known."""
        self.filters.check_record(record)
        if not self.replaces_caption(record):
            self.filters.check_caption(record.caption)

    def judge(
        self, record: Record, clip: ClipOutcome, answers: Mapping[str, Answer]
    ) -> tuple[Annotations, BadInput | None]:
        """Returns what is known about the clip, and why it is left out, if it is.

        Until its questions have answers, a clip passes the filters that need them.
        """
        edit = self.edits.at(record.source, clip.span)
        measured = {name: clip.scores[name] for name in MEASURES if name in clip.scores}
        known = Annotations(edit.caption or record.caption, edit.caption is not None, measured)
        failure = self._apply(answers, clip.frames, known)
        try:
            if edit.drop:
                raise Filtered(EDITED_OUT, "the edits file drops it.")
            self.filters.check_scores(known.scores)
            if failure:
                raise failure
            if self.captioner not in known.questions:
                self.filters.check_caption(known.caption)
        except BadInput as refusal:
            known.questions = {}
            return known, refusal
        return known, None

    def _apply(
        self, answers: Mapping[str, Answer], frames: str, known: Annotations
    ) -> BadInput | None:
        """Applies the answers up to the first that is missing, as a first build would get them."""
        for number, annotator in enumerate(self.annotators):
            if (question := annotator.question(frames, known)) is None:
                continue
            if (answer := answers.get(question)) is None:
                known.questions[number] = question
            elif not known.questions:
                if answer.reason:
                    return answer.error()
                annotator.apply(answer.value, known)
        return None

    def caption(self, record: Record, known: Annotations) -> str | None:
        """Returns the caption that the clip's sample gets; None if it is sure to be `record`'s."""
        if self.template:
            return self.template.fill(record, known.caption)
        return known.caption if self.replaces_caption(record) else None

    def meta(self, record: Record, known: Annotations) -> dict[str, Any]:
        """Returns what the annotations add to, or replace in, the sample's `.json`."""
        caption = self.caption(record, known)
        meta: dict[str, Any] = {} if caption is None else {"caption": caption}
        if names := self.stored_scores:
            meta["scores"] = {name: known.scores[name] for name in names if name in known.scores}
        return meta
