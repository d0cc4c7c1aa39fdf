"""The steps that a build's settings stand for: its sampler, transform, curation and fields."""

import contextlib
import dataclasses
import functools
import itertools
import math
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from clipkiln import errors
from clipkiln.annotations.base import SourceAnnotator
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.inputs import ShownFrames
from clipkiln.conf.schema import Settings
from clipkiln.errors import ClipkilnError
from clipkiln.fields.audio import AudioSettings
from clipkiln.fields.base import Field, FileField, PixelField, Reads
from clipkiln.reading.spec import ReadSpec
from clipkiln.records import Record, record_span
from clipkiln.sampling import All, Objects, Sampler, Uniform
from clipkiln.sampling.base import TrimsClips
from clipkiln.sampling.grids import FixedLength
from clipkiln.store.answers import ANALYSIS
from clipkiln.store.placings import Placings
from clipkiln.transforms import Compose
from clipkiln.transforms.overlays import RemoveOverlays
from clipkiln.util.hashing import fingerprint

F = TypeVar("F", bound=Field)


@dataclass(frozen=True)
class Analysis:
    """What the settings need measured in a source's pictures."""

    cut_threshold: float | None = None
    crops: bool = False
    """Whether the transform has steps that inspect the pictures."""
    signature: bool = False
    clip_signatures: bool = False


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
    whole_record_fields: list[int]
    """The numbers of a user's fields that read the record, and do not say which columns."""
    placings: Placings = dataclasses.field(default_factory=Placings)
    """The positions among the splits' shares that the dataset remembers."""

    @functools.cached_property
    def identity(self) -> str:
        """The fingerprint of every setting that can change a record's outcome."""
        settings, curation = self.settings, self.curation
        annotating = (curation.identities, curation.stored_scores, settings.captioner.when)
        templates = (settings.text.template, *settings.text.variants)
        columns = (curation.inputs.joined, curation.inputs.types, templates)
        # Duplicates are judged anew by every run.
        filters = dataclasses.replace(settings.filter, duplicate_similarity=1)
        return fingerprint(self.plan_identity, self.field_identities, filters, annotating, columns)

    @property
    def reads_source(self) -> bool:
        return bool(self.clip_fields)

    @property
    def needs_sharpness(self) -> bool:
        """Whether a step may ask for sharpness, which is then measured along with thumbnails."""
        overlays = any(isinstance(step, RemoveOverlays) for step in self.transform.transforms)
        return overlays or bool(self.source_annotators)

    @property
    def annotates(self) -> bool:
        signs = self.analysis.signature or self.analysis.clip_signatures
        return signs or bool(self.curation.annotators)

    @functools.cached_property
    def trims_clips(self) -> bool:
        """Whether a step, such as buckets, decides about the clips' length."""
        return any(isinstance(step, TrimsClips) for step in self.transform.transforms)

    @functools.cached_property
    def shortens_clips(self) -> bool:
        """Whether a part of a clip may still be one. Tensors from files cannot follow a cut."""
        sampler, is_drawn = self.sampler, self.settings.sample_on_read
        is_fixed = isinstance(sampler, FixedLength) and sampler.short == "drop" and not is_drawn
        return not (is_fixed or self.fields_of(FileField))

    @functools.cached_property
    def reads_beyond_clips(self) -> bool:
        """Whether sound or copied packets are taken, which do not end where a clip's frames do."""
        listens = any("audio" in annotator.reads for annotator in self.curation.annotators)
        return listens or self.settings.audio.store or self.settings.frames == "copy"

    @functools.cached_property
    def clip_fields(self) -> list[int]:
        """The numbers of the fields that are made from a clip of the source."""
        return [number for number, field in enumerate(self.fields) if Reads.CLIP in field.reads]

    @functools.cached_property
    def device_fields(self) -> list[int]:
        return [number for number, field in enumerate(self.fields) if field.on_device]

    @functools.cached_property
    def source_annotators(self) -> dict[int, SourceAnnotator]:
        numbered = enumerate(self.curation.annotators)
        return {number: each for number, each in numbered if isinstance(each, SourceAnnotator)}

    @functools.cached_property
    def answer_names(self) -> list[str]:
        """The names under which the answers that these settings use are stored."""
        identities, own = enumerate(self.curation.identities), self.source_annotators
        names = [identity for number, identity in identities if number not in own]
        return [*names, ANALYSIS] if own or self.analysis != Analysis() else names

    @functools.cached_property
    def makers(self) -> list[Field]:
        """The fields, followed by two for each annotator, which make its frames and its sound."""
        makers, audio = list(self.fields), self.settings.audio
        for annotator in self.curation.annotators:
            sound = AudioSettings(True, annotator.sample_rate or audio.rate, audio.channels)
            makers.append(ShownFrames(annotator.frames, annotator.side))
            makers += sound.fields(self.settings.sample_on_read)
        return makers

    @functools.cached_property
    def pixel_makers(self) -> dict[int, PixelField]:
        """Those of the `makers` that are in use and take decoded pictures, by their numbers."""
        asked = map(self.annotator_fields, range(len(self.curation.annotators)))
        used = {n: self.makers[n] for n in itertools.chain(range(len(self.fields)), *asked)}
        return {number: each for number, each in used.items() if isinstance(each, PixelField)}

    def annotator_fields(self, number: int) -> list[int]:
        """Returns the numbers of the `makers` whose members an annotator reads."""
        kinds = enumerate(("frames", "audio"), len(self.fields) + 2 * number)
        return [maker for maker, kind in kinds if kind in self.curation.annotators[number].reads]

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
        if self.curation.edits_of(record).dropped((0, math.inf)):
            return True
        if self.settings.sample_on_read:
            is_whole = self.analysis.cut_threshold is None
        else:
            is_whole = type(self.sampler) in (All, Objects, Uniform)
        return any(record_span(record)) or not is_whole

    def fields_of(self, kind: type[F]) -> dict[int, F]:
        """The fields of this kind, by their numbers."""
        return {n: field for n, field in enumerate(self.fields) if isinstance(field, kind)}
