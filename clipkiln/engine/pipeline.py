"""The steps that a build's settings stand for: its sampler, transform, curation and fields."""

import contextlib
import functools
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from clipkiln import errors
from clipkiln.annotations.curation import Curation
from clipkiln.conf.schema import Settings
from clipkiln.errors import ClipkilnError
from clipkiln.fields.base import Field, Reads, RecordField
from clipkiln.reading.spec import ReadSpec
from clipkiln.records import Record, record_span
from clipkiln.sampling import All, Objects, Sampler, Uniform
from clipkiln.transforms import Compose

F = TypeVar("F", bound=Field)


@dataclass(frozen=True)
class Analysis:
    """What the settings need measured in a source's pictures. These names are fingerprinted."""

    cut_threshold: float | None = None
    borders: bool = False
    scores: bool = False
    signature: bool = False


@dataclass(frozen=True)
class Pipeline:
    """The steps of a build. It is pickled once to each worker."""

    settings: Settings
    sampler: Sampler
    transform: Compose
    analysis: Analysis
    curation: Curation
    fields: list[Field]
    read: ReadSpec
    field_identities: list[str]
    """The fingerprint of each field's code and settings."""
    plan_identity: str
    """The fingerprint of the settings that decide a source's clips."""
    identity: str
    """The fingerprint of every setting that can change a record's outcome."""

    @property
    def reads_source(self) -> bool:
        return bool(self.clip_fields)

    @property
    def annotates(self) -> bool:
        return self.analysis.scores or self.analysis.signature or bool(self.curation.annotators)

    @property
    def clip_fields(self) -> list[int]:
        """The numbers of the fields that are made from a clip of the source."""
        return [number for number, field in enumerate(self.fields) if Reads.CLIP in field.reads]

    @functools.cached_property
    def whole_record_fields(self) -> list[int]:
        """The numbers of the record fields that do not say which columns they read."""
        fields = self.fields_of(RecordField).items()
        return [n for n, field in fields if type(field).inputs is RecordField.inputs]

    @contextlib.contextmanager
    def reading_input(self) -> Iterator[None]:
        """As `errors.reading_input`, but a fault inside a user's own step stops the run."""
        with errors.reading_input():
            try:
                yield
            except OSError as error:
                steps = (self.sampler, *self.transform.transforms, *self.fields)
                modules = {cls.__module__ for step in steps for cls in type(step).__mro__}
                for frame, line in traceback.walk_tb(error.__traceback__):
                    module = frame.f_globals.get("__name__", "")
                    if module in modules and not module.startswith("clipkiln."):
                        raise ClipkilnError(
                            f"Your step failed at {frame.f_code.co_filename}:{line}: {error}. "
                            "Mend it, or raise clipkiln.BadInput there to fail only the record."
                        ) from error
                raise

    def cuts_segments(self, record: Record) -> bool:
        """Whether the record has segments, and clips that show only a part of its source."""
        if not record.segments or not self.reads_source:
            return False
        if self.settings.sample_on_read:
            is_whole = self.analysis.cut_threshold is None
        else:
            is_whole = type(self.sampler) in (All, Objects, Uniform)
        return any(record_span(record)) or not is_whole

    def fields_of(self, kind: type[F]) -> dict[int, F]:
        """The fields of this kind, by their numbers."""
        return {n: field for n, field in enumerate(self.fields) if isinstance(field, kind)}
