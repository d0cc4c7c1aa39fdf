"""Turns settings into the sampler, the transform and the fields, and fingerprints them."""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec

from clipkiln import errors
from clipkiln.annotations.choosing import make_curation
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.scores import OwnScore, Score
from clipkiln.conf.schema import Settings
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.fields.base import ClipField, Field, Reads, RecordField
from clipkiln.fields.copied import CopiedFrames, postpone, require_consecutive
from clipkiln.fields.frames import Frames
from clipkiln.fields.modelled import ModelField
from clipkiln.fields.paired import paired_fields
from clipkiln.reading.spec import ReadSpec
from clipkiln.records import Record, record_span
from clipkiln.sampling import SAMPLERS, All, Objects, Sampler, Tile, Uniform
from clipkiln.sampling.base import HasLength, NeedsCuts, TrimsClips
from clipkiln.sampling.scenes import Scenes
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.transforms.borders import RemoveBorders
from clipkiln.transforms.named import TorchvisionTransform, torchvision_name
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Spec, create
from clipkiln.util.targets import instantiate
from clipkiln.video.analysis import cuts
from clipkiln.video.corrections import Corrections

# Raise this when a correction changes what the same input and settings give.
REVISION = 1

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


def make_pipeline(settings: Settings) -> Pipeline:
    """Makes the steps. Settings that cannot work raise UsageError, before any source is read."""
    if settings.latents.model:  # what was encoded cannot be drawn or cropped again
        settings = replace(settings, sample_on_read=False, transform_on_read=False)
    sampler = _make(settings.sampling, SAMPLERS, "sampling", "sample")
    specs = _steps(settings.transform)
    steps: list[Any] = [
        TorchvisionTransform(spec)
        if torchvision_name(spec)
        else _make(spec, TRANSFORMS, "transform", "plan")
        for spec in specs
    ]
    read = settings.read
    # A step that trims clips, as buckets do, leaves their length open.
    trims = any(isinstance(step, TrimsClips) for step in steps)
    if trims and (settings.sample_on_read or settings.transform_on_read):
        raise UsageError(
            "Buckets are assigned at the build. Set sample_on_read=false transform_on_read=false."
        )
    if settings.frames is None and read.layout in ("tsn", "vos"):
        raise UsageError(f"The {read.layout} layout is made of frames. Leave out frames=null.")
    if settings.sample_on_read:
        read = replace(read, sampling=settings.sampling)
    if settings.frames == "copy":
        _check_copying(settings, sampler)
        read = replace(read, transform=[*specs, *read.transform])
        steps = [postpone(steps)]
    elif settings.transform_on_read:
        read = replace(read, transform=[*specs, *read.transform])
        specs, steps = [], []
    read.check()
    _check_companions(settings, read)
    for step in steps:
        if isinstance(step, TorchvisionTransform):
            from clipkiln.transforms.augmenting import check_for_build

            check_for_build(step, settings.masks.store or bool(settings.paired))
    if settings.latents.model or settings.latents.files:
        _check_latent_draws(settings, read)
    length = sampler.num_frames if isinstance(sampler, HasLength) and not trims else None
    fields = _fields(settings, read, length)
    if not fields:
        raise UsageError(
            "The settings ask for nothing to be stored. Set features.streams=[FOLDER,...], "
            "features.model= or frames=mp4."
        )
    if settings.device.startswith("cuda"):
        from clipkiln.models.device import resolve_device

        resolve_device(settings.device)
    for field in fields:
        if isinstance(field, ModelField) and settings.runner.name == "local":
            field.model.check(settings.device)

    transform = Compose(steps)
    _check_borders([*transform.transforms[1:], *read.steps().transforms])
    analysis, curation = Analysis(), _curation(settings)
    if any(Reads.CLIP in field.reads for field in fields):
        analysis = Analysis(
            sampler.cut_threshold if isinstance(sampler, NeedsCuts) else None,
            any(isinstance(step, RemoveBorders) for step in transform.transforms),
            bool(curation.measures),
            settings.filter.duplicates in ("similar", "mark"),
        )
    elif curation.annotators or curation.stored_scores:
        raise UsageError(
            "Captioners, scores and embeddings need clips, but these settings read no video. "
            "Set frames=mp4, or leave them out."
        )

    pixels = (settings.decoder, settings.engine)
    identities = [
        fingerprint(
            REVISION, _code(field), field.identity(), Reads.PIXELS in field.reads and pixels
        )
        for field in fields
    ]
    sampler_code = _code(sampler)
    if isinstance(sampler, NeedsCuts):
        sampler_code += f" with cuts of revision {cuts.REVISION}"
    # When sampling waits for the reader, the sampler still decides what is too short.
    plan = fingerprint(
        REVISION,
        (settings.sampling, sampler_code, settings.sample_on_read),
        (specs, [_code(step) for step in steps]),
        (settings.seed, settings.folder_fps),
        [
            one
            for field, one in zip(fields, identities, strict=True)
            if isinstance(field, ClipField) and field.narrows
        ],
        # Released versions dropped tails, and whole videos for one scene, that buckets now keep.
        *(["each clip alone"] if trims and type(sampler) in (Tile, Scenes) else []),
        *([] if settings.corrections == Corrections() else [settings.corrections]),
    )
    identity = fingerprint(plan, identities, settings.filter.identity(), *curation.identity())
    return Pipeline(
        settings, sampler, transform, analysis, curation, fields, read, identities, plan, identity
    )


def _check_copying(settings: Settings, sampler: Sampler) -> None:
    if settings.latents.model:
        raise UsageError(
            "Latents are made of transformed frames, but with frames=copy every transform runs on "
            "reading. Set frames=null or frames=mp4."
        )
    if not settings.sample_on_read:
        require_consecutive(sampler)


def _check_borders(later_steps: Sequence[object]) -> None:
    if any(isinstance(step, RemoveBorders) for step in later_steps):
        raise UsageError(
            "remove_borders must be the first step, and run while building. Write "
            "transform=[remove_borders,center_crop_resize], with transform_on_read=false."
        )


def _check_companions(settings: Settings, read: ReadSpec) -> None:
    if settings.paired and settings.frames is None:
        raise UsageError("Paired media go with stored frames. Leave out frames=null.")
    if settings.paired and read.layout in ("tsn", "vos"):
        raise UsageError(f"The {read.layout} layout has no place for paired media. Set paired=[].")
    drawn_without_times = read.layout == "vos" or (read.sampling and settings.frames is None)
    if settings.audio.store and drawn_without_times:
        raise UsageError(
            "Sound cannot follow the objects or latents that are drawn on reading. "
            "Set audio.store=false."
        )


def _check_latent_draws(settings: Settings, read: ReadSpec) -> None:
    if read.sampling and settings.frames is not None:
        raise UsageError(
            "Frames and latents would be drawn apart on reading, and show different moments. "
            "Set frames=null."
        )
    if read.sampling and read.sampling.get("fps"):
        raise UsageError("Latents have no frame rate to sample by. Set sampling.fps=null.")


def _fields(settings: Settings, read: ReadSpec, num_frames: int | None) -> list[Field]:
    fields: list[Field] = []
    if settings.frames == "copy":
        fields.append(CopiedFrames("mp4", settings.quality))
    elif settings.frames is not None:
        fields.append(Frames(settings.frames, settings.quality))
    fields += settings.text.fields(settings.trust_remote_code)
    fields += settings.masks.fields(settings.sampling)
    fields += settings.features.fields(settings.trust_remote_code)
    fields += settings.latents.fields(read, num_frames)
    fields += settings.audio.fields(settings.sample_on_read)
    fields += paired_fields(
        settings.paired,
        settings.quality,
        settings.folder_fps,
        settings.corrections,
        settings.masks.store,
    )
    for spec in settings.fields:
        field = _make(spec, {}, "fields", "identity")
        if not isinstance(field, Field):
            raise UsageError(f"{spec['_target_']} must subclass a class of clipkiln.fields.")
        fields.append(field)
    return fields


def _curation(settings: Settings) -> Curation:
    return make_curation(
        captioner=settings.captioner,
        embedding=settings.embedding,
        scores=[one if isinstance(one, str) else _own_score(one) for one in settings.scores],
        filters=settings.filter,
        edits=settings.edits,
        template=settings.text.template,
        trust_remote_code=settings.trust_remote_code,
    )


def _own_score(spec: Spec) -> OwnScore:
    score = _make(spec, {}, "scores", "score")
    if not isinstance(score, Score):
        raise UsageError(f"{spec['_target_']} must subclass clipkiln.annotations.Score.")
    return OwnScore(score, spec, _code(score))


def _steps(spec: Spec) -> list[Spec]:
    if spec.get("name") != "compose":
        return [spec]
    listed = [{"name": step} if isinstance(step, str) else step for step in spec.get("steps", [])]
    try:
        return [inner for step in msgspec.convert(listed, list[Spec]) for inner in _steps(step)]
    except msgspec.ValidationError as error:
        raise UsageError(f"transform.steps must be a list of transforms: {error}.") from None


def _make(spec: Spec, choices: Mapping[str, type[Any]], key: str, method: str) -> Any:
    if "_target_" not in spec:
        if not choices:
            raise UsageError(f"Each entry of {key} needs a _target_, but one is {spec}.")
        return create(spec, choices, key)
    made = instantiate(spec, key, method)
    if type(made).__module__ == "__main__":
        raise UsageError(f"{key}: workers cannot import {spec['_target_']}. Move it to a module.")
    return made


def _code(step: object) -> str:
    """Returns our class's name, or a user's class's source, so that editing that rebuilds."""
    cls = type(step)
    if not cls.__module__.startswith("clipkiln."):
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(cls)
    return cls.__name__
