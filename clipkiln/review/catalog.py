"""Lists a version's clips, those left out too, and chooses and orders them."""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipkiln.annotations.edits import Span
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError
from clipkiln.reading.table import sample_table
from clipkiln.records import Record
from clipkiln.store import notes, tables, tars
from clipkiln.store.index import Version
from clipkiln.store.outcomes import ClipOutcome, Outcome, sample_key
from clipkiln.store.storage import Storage

Numbers = NDArray[np.int64]
"""Positions in `Catalog.clips`."""

_NO_CLIP = ClipOutcome("", (0, 0, 0))
_APART_SECONDS = 0.002  # a row's times are rounded to milliseconds


@dataclass(slots=True)
class Clip:
    """A clip, or a stand-in for a record that was rejected before it had any."""

    key: str
    record: Outcome
    number: int
    """Its position among the record's clips."""
    outcome: ClipOutcome
    span: Span | None

    @property
    def reason(self) -> str:
        """Why it is left out; empty if it is not."""
        return "" if self.outcome.sample else self.outcome.reason or self.record.reason


class Catalog:
    """The clips in order of source and time, and a table with a row for each."""

    def __init__(self, storage: Storage, version: Version, latest: notes.Latest) -> None:
        self.storage, self.version, self.latest = storage, version, latest
        self.clips = sorted(
            _clips(tables.read_outcomes(storage, latest.records)),
            key=lambda clip: (clip.record.source, clip.span or (0, 0)),
        )
        self.by_source: dict[str, list[int]] = {}
        for number, clip in enumerate(self.clips):
            self.by_source.setdefault(clip.record.source, []).append(number)
        self._numbers = {clip.key: number for number, clip in enumerate(self.clips)}
        self.kept = np.array([clip.outcome.sample is not None for clip in self.clips], bool)
        self.scores = sorted({name for clip in self.clips for name in clip.outcome.scores})
        self.table = self._table()
        template = latest.config.get("text", {}).get("template")
        self._template = Template(template) if template else None

    def _table(self) -> pa.Table:
        """Adds rows for the clips left out to the sample table, and the scores of filters."""
        samples = sample_table(self.storage, self.version)
        keys = pa.array(self._numbers, pa.string())
        stored = samples.take(pc.index_in(keys, samples["key"].cast(pa.string())))
        own = {name: [clip.outcome.scores.get(name) for clip in self.clips] for name in self.scores}
        return pa.table(
            dict(zip(stored.column_names, stored.columns, strict=True))
            | {"key": keys, "source": [clip.record.source for clip in self.clips]}
            | own
            | {"reason": [clip.reason for clip in self.clips]}
        )

    @functools.cached_property
    def sorts(self) -> list[str]:
        """The columns to sort by."""
        kinds = zip(self.table.column_names, self.table.schema.types, strict=True)
        numeric = [
            n for n, kind in kinds if pa.types.is_floating(kind) or pa.types.is_integer(kind)
        ]
        filled = [name for name in numeric if self.table[name].null_count < len(self.table)]
        return list(dict.fromkeys(["source", *self.scores, *filled]))

    def number(self, key: str) -> int:
        if key not in self._numbers:
            raise UsageError("The dataset no longer has this clip. Load the page again.")
        return self._numbers[key]

    def members(self, clip: Clip) -> dict[str, bytes]:
        """Returns the members of the clip's sample; none if it is left out."""
        if clip.outcome.sample is None:
            return {}
        data = next(tars.read_samples(self.storage, [clip.outcome.sample.place]))
        return tars.unpack_sample(data)

    def span(self, clip: Clip) -> Span | None:
        """Returns the clip's span. An older dataset has it only in the sample."""
        if clip.span is None and clip.outcome.sample and any(clip.outcome.shape):
            times = json.loads(self.members(clip)["json"])["pts_seconds"]
            rate = clip.record.facts.fps if clip.record.facts else 25
            clip.span = (min(times), max(times) + 1 / rate)
        return clip.span

    def span_for_edit(self, clip: Clip) -> tuple[float | None, float | None]:
        """Returns the clip's span, narrowed to leave out the middles of clips that overlap it."""
        if (span := self.span(clip)) is None:
            return None, None
        (start, end), middle = span, sum(span) / 2
        spans = (self.clips[number].span for number in self.by_source[clip.record.source])
        for other in (sum(one) / 2 for one in spans if one):
            if span[0] - _APART_SECONDS <= other < middle - _APART_SECONDS:
                start = max(start, (other + middle) / 2)
            elif middle + _APART_SECONDS < other <= span[1] + _APART_SECONDS:
                end = min(end, (other + middle) / 2)
        return round(start, 3), round(end, 3)

    def siblings(self, clip: Clip) -> list[Clip]:
        """Returns all clips of this clip's source."""
        return [self.clips[number] for number in self.by_source[clip.record.source]]

    def caption(self, number: int) -> str:
        """Returns a clip's caption without `text.template`, which an edited one gets again."""
        (row,) = self.table.slice(number, 1).to_pylist()
        caption: str = row["caption"] or ""
        if self._template is None:
            return caption
        record = Record(source=row["source"], path="", labels=tuple(row["labels"] or ()), extra=row)
        if caption == self._template.fill(record, None, row):
            return ""
        before, _, after = self._template.fill(record, "\0", row).partition("\0")
        return caption.removeprefix(before).removesuffix(after)

    def with_words(self, words: Sequence[str], captions: dict[int, str]) -> NDArray[np.bool_]:
        """Marks the clips with all these words in their source or caption, or in `captions`."""
        texts = self.table["caption"].to_pylist()
        for number, caption in captions.items():
            texts[number] = caption
        columns = [pa.array(texts, pa.string()).fill_null(""), self.table["source"]]
        found = [
            pc.or_(*(pc.match_substring(one, word, ignore_case=True) for one in columns))
            for word in words
        ]
        return np.asarray(functools.reduce(pc.and_, found))

    def ordered(self, numbers: Numbers, column: str, descending: bool) -> Numbers:
        """Sorts these clips by a column. Those without a value come last."""
        if column not in self.sorts:
            raise UsageError(f"There is no {column} to sort by. Load the page again.")
        direction = "descending" if descending else "ascending"
        order = pc.array_sort_indices(self.table[column].take(numbers), order=direction)
        return numbers[np.asarray(order, np.int64)]


def _clips(records: Iterator[Outcome]) -> Iterator[Clip]:
    for record in records:
        for number, clip in enumerate(record.clips or [_NO_CLIP]):
            yield Clip(sample_key(record.key, number), record, number, clip, clip.span)
