"""A version's table of clips, with the record and the sample behind each row."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from clipkiln import files
from clipkiln.annotations.edits import Span
from clipkiln.annotations.template import Template
from clipkiln.errors import UsageError
from clipkiln.reading.clips import clip_rows
from clipkiln.records import Record
from clipkiln.sampling import SAMPLERS
from clipkiln.sampling.grids import FixedLength
from clipkiln.store import notes, tars, upgrade
from clipkiln.store.index import Version
from clipkiln.store.outcomes import ClipOutcome, Outcome, sample_key
from clipkiln.store.storage import Storage
from clipkiln.util.specs import create

Numbers = NDArray[np.int64]
"""Row numbers in the table of clips."""
Mask = NDArray[np.bool_]

_NO_CLIP = ClipOutcome("", (0, 0, 0))


@dataclass(frozen=True, slots=True)
class Clip:
    """A clip, or a stand-in for a record or a manifest's row that gave none."""

    number: int
    key: str
    """Empty for a manifest's row that could not be read."""
    record: Outcome
    outcome: ClipOutcome
    listed_caption: str
    """The caption that the manifest gives its record."""

    @property
    def span(self) -> Span | None:
        """The seconds that the sampler chose, before any trim."""
        shaping = self.outcome.shaping
        return (shaping and shaping.planned) or self.outcome.span


class Catalog:
    def __init__(self, storage: Storage, version: Version, latest: notes.Latest) -> None:
        self.storage, self.version, self.latest = storage, version, latest
        self.config: Mapping[str, Any] = latest.config
        self.stored_filter: str = self.setting("filter", "where") or ""
        self._rows = clip_rows(storage, version, latest.records, latest.rejected)
        self.table, self.records = self._rows.table, self._rows.records
        self.kept: Mask = self.table["kept"].to_numpy()
        self.seconds = np.nan_to_num(self.values("end") - self.values("start"))
        # The table is sorted by source, so each source's rows lie together.
        runs = pc.run_end_encode(self.table["source"].combine_chunks())
        self._ends: list[int] = [0, *runs.run_ends.to_pylist()]
        self.sources = {name: number for number, name in enumerate(runs.values.to_pylist())}
        self.matching = functools.lru_cache(maxsize=64)(self._matching)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, number: int) -> Clip:
        record = self.records[self._rows.record_numbers[number]]
        position = int(self._rows.clip_numbers[number])
        key = record.key and sample_key(record.key, position)
        outcome = record.clips[position] if record.clips else _NO_CLIP
        listed = record.meta.get("caption") or self._unwrapped_caption(record, outcome)
        return Clip(number, key, record, outcome, listed)

    def _unwrapped_caption(self, record: Outcome, clip: ClipOutcome) -> str:
        """Takes `text.template` off a sample's caption, for a record that does not know its own."""
        if not (upgrade.lacks_columns(record) and clip.text):
            return ""
        if not (text := self.setting("text", "template")):
            return clip.text
        labels, template = tuple(record.meta.get("label_names", ())), Template(text)
        listed = Record(source=record.source, path="", labels=labels, extra=clip.extra)
        if clip.text == template.fill(listed, None, {}):
            return ""
        before, _, after = template.fill(listed, "\0", {}).partition("\0")
        return clip.text.removeprefix(before).removesuffix(after)

    def of_source(self, source: str) -> list[Clip]:
        position = self.sources[source]
        return [self[number] for number in range(*self._ends[position : position + 2])]

    def positions(self, record_number: int) -> Numbers:
        """Returns the row of each of a record's clips, in the record's own order."""
        end = self._record_ends[record_number]
        return self._by_record[end - (len(self.records[record_number].clips) or 1) : end]

    @functools.cached_property
    def _by_record(self) -> Numbers:
        return np.lexsort((self._rows.clip_numbers, self._rows.record_numbers))

    @functools.cached_property
    def _record_ends(self) -> Numbers:
        return np.bincount(self._rows.record_numbers).cumsum()

    def find(self, keys: list[str]) -> list[Clip | None]:
        found = pc.index_in(pa.array(keys, pa.string()), self.table["key"]).to_pylist()
        return [None if number is None else self[number] for number in found]

    def clip(self, key: str) -> Clip:
        if (clip := self.find([key])[0]) is None:
            raise UsageError("The dataset no longer has this clip. Load the page again.")
        return clip

    def values(self, column: str) -> NDArray[np.float64]:
        """Returns a numeric column, with NaN for its nulls."""
        return np.asarray(self.table[column].to_numpy(), np.float64)

    def _matching(self, condition: str) -> Mask:
        from clipkiln.util.conditions import matching_rows  # DuckDB is slow to import

        mask = np.zeros(len(self), bool)
        mask[matching_rows(self.table, condition)] = True
        return mask

    @functools.cached_property
    def numeric_columns(self) -> list[str]:
        return [
            field.name
            for field in self.table.schema
            if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
            if self.table[field.name].null_count < len(self)
        ]

    @functools.cached_property
    def copies(self) -> dict[str, set[str]]:
        """The names of all identical files, for each source that has a copy."""
        first: dict[str, str] = {}
        by_digest = defaultdict[str, set[str]](set)
        for record in self.records:
            digest = record.facts and record.digest
            if digest and first.setdefault(digest, record.source) != record.source:
                by_digest[digest].update((first[digest], record.source))
        return {source: names for names in by_digest.values() for source in names}

    def members(self, clip: Clip) -> dict[str, bytes]:
        """Returns the members of the clip's sample; none if it is left out."""
        if clip.outcome.sample is None:
            return {}
        data = next(tars.read_samples(self.storage, [clip.outcome.sample.place]))
        return tars.unpack_sample(data)

    def segments(self, clip: Clip) -> list[dict[str, Any]] | None:
        members = self.members(clip)
        return json.loads(members["json"]).get("segments") if members else None

    @functools.cached_property
    def has_segments(self) -> bool:
        """All samples have the same keys, so the first one tells."""
        return bool(self.kept.any()) and self.segments(self[int(self.kept.argmax())]) is not None

    @functools.cached_property
    def has_fixed_length(self) -> bool:
        """Whether a clip that loses any frame is too short to stay."""
        spec = self.config["sampling"]
        if spec.get("name") not in SAMPLERS or self.config.get("sample_on_read"):
            return False
        sampler = create(spec, SAMPLERS, "sampling")
        return isinstance(sampler, FixedLength) and sampler.short == "drop"

    @property
    def embedding_model(self) -> str | None:
        is_needed = self.config.get("clusters") or any(self.config.get("like", {}).values())
        if not (model := self.setting("embedding", "model")) and is_needed:
            from clipkiln.annotations.embeddings import USUAL_MODEL  # slow to import

            return USUAL_MODEL
        return model or None

    def may_open(self, path: str) -> bool:
        """Whether a path that the dataset names is on this machine, or in its own bucket."""
        return not files.is_url(path) or path.split("/")[:3] == self.storage.root.split("/")[:3]

    def setting(self, section: str, name: str) -> Any:
        return self.config.get(section, {}).get(name)
