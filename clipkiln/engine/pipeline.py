"""Settings made into objects: the sampler, the transform and the fields, with their identities."""

import contextlib
import inspect
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from clipkiln.conf.schema import Settings
from clipkiln.errors import UsageError
from clipkiln.fields.base import ClipField, Field, FileField, PixelField
from clipkiln.fields.frames import Frames
from clipkiln.fields.modelled import ModelField
from clipkiln.reading.spec import ReadSpec
from clipkiln.records import Record
from clipkiln.sampling import SAMPLERS, Sampler
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Spec, create

# Raise this when a correction changes what the same input and settings give.
REVISION = 1


@dataclass(frozen=True)
class Pipeline:
    settings: Settings
    sampler: Sampler
    transform: Compose
    fields: list[Field]
    read: ReadSpec
    field_identities: list[str]
    plan_identity: str
    identity: str
    """Of every setting that can change a record's outcome."""

    @property
    def reads_source(self) -> bool:
        return any(isinstance(field, ClipField | PixelField) for field in self.fields)

    @property
    def reads_files(self) -> bool:
        return any(isinstance(field, FileField) for field in self.fields)

    def field_fingerprints(
        self, record: Record, digests: list[dict[str, str]], content: str
    ) -> list[str]:
        """`digests` are those of each field's files; `content` is the clip's."""
        return [
            fingerprint(
                identity,
                field.inputs(record),
                read,
                content if isinstance(field, ClipField | PixelField) else None,
            )
            for field, identity, read in zip(
                self.fields, self.field_identities, digests, strict=True
            )
        ]


def make_pipeline(settings: Settings) -> Pipeline:
    """Raises UsageError for settings that cannot work, before anything slow is loaded."""
    if settings.latents.model:  # what was encoded cannot be drawn or cropped again
        settings = replace(settings, sample_on_read=False, transform_on_read=False)
    sampler = _make(settings.sampling, SAMPLERS, "sampling", "sample")
    specs = _steps(settings.transform)
    steps = [_make(spec, TRANSFORMS, "transform", "plan") for spec in specs]
    read = settings.read
    # A step that trims clips, as buckets do, leaves their length open.
    trims = any(hasattr(step, "fit_frames") for step in steps)
    if trims and (settings.sample_on_read or settings.transform_on_read):
        raise UsageError(
            "Buckets are assigned at the build. Set sample_on_read=false transform_on_read=false."
        )
    if settings.frames is None and read.layout in ("tsn", "vos"):
        raise UsageError(f"The {read.layout} layout is made of frames. Leave out frames=null.")
    if settings.sample_on_read:
        read = replace(read, sampling=settings.sampling)
    if settings.transform_on_read:
        read = replace(read, transform=[*specs, *read.transform])
        specs, steps = [], []
    read.check()
    if settings.latents.model or settings.latents.files:
        _check_latent_draws(settings, read)
    fields = _fields(settings, read, None if trims else getattr(sampler, "num_frames", None))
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

    pixels = (settings.decoder, settings.engine)
    identities = [
        fingerprint(
            REVISION, _code(field), field.identity(), isinstance(field, PixelField) and pixels
        )
        for field in fields
    ]
    # When sampling waits for the reader, the sampler still decides what is too short.
    plan = fingerprint(
        REVISION,
        (settings.sampling, _code(sampler), settings.sample_on_read),
        (specs, [_code(step) for step in steps]),
        (settings.seed, settings.folder_fps),
        [
            one
            for field, one in zip(fields, identities, strict=True)
            if isinstance(field, ClipField)
        ],
    )
    identity = fingerprint(plan, identities, settings.filter)
    return Pipeline(settings, sampler, Compose(steps), fields, read, identities, plan, identity)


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
    if settings.frames is not None:
        fields.append(Frames(settings.frames, settings.quality))
    fields += settings.text.fields(settings.trust_remote_code)
    fields += settings.masks.fields(settings.sampling)
    fields += settings.features.fields(settings.trust_remote_code)
    fields += settings.latents.fields(read, num_frames)
    for spec in settings.fields:
        field = _make(spec, {}, "fields", "identity")
        if not isinstance(field, Field):
            raise UsageError(f"{spec['_target_']} must subclass a class of clipkiln.fields.")
        fields.append(field)
    return fields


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
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        made = instantiate(spec, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise UsageError(f"{key}: {spec['_target_']} cannot be made: {cause}") from None
    if not hasattr(made, method):
        raise UsageError(
            f"{key}: {spec['_target_']} has no {method} method. See docs/extending.md."
        )
    if type(made).__module__ == "__main__":
        raise UsageError(f"{key}: workers cannot import {spec['_target_']}. Move it to a module.")
    return made


def _code(step: object) -> str:
    """A user's class is known by its source too, so that editing it rebuilds what it made."""
    cls = type(step)
    if not cls.__module__.startswith("clipkiln."):
        with contextlib.suppress(OSError, TypeError):
            return inspect.getsource(cls)
    return cls.__name__
