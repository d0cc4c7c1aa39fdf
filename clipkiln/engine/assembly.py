"""Turns settings into a Pipeline, and fingerprints its steps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import msgspec

from clipkiln.annotations.choosing import make_curation
from clipkiln.conf.schema import Settings
from clipkiln.engine import conflicts
from clipkiln.engine.pipeline import Analysis, Pipeline
from clipkiln.errors import UsageError
from clipkiln.fields.base import ClipField, Field, Reads, RecordField
from clipkiln.fields.copied import CopiedFrames, postpone
from clipkiln.fields.frames import Frames
from clipkiln.fields.paired import paired_fields
from clipkiln.reading.spec import ReadSpec
from clipkiln.sampling import SAMPLERS, Sampler, Tile
from clipkiln.sampling.base import HasLength, NeedsCuts, TrimsClips
from clipkiln.store import upgrade
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.transforms.inspecting import InspectingCrop
from clipkiln.transforms.named import TorchvisionTransform, torchvision_name
from clipkiln.util.code import step_code
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Spec
from clipkiln.util.targets import make_step
from clipkiln.video.analysis import cuts

_READS_RECORD = re.compile(r"\.(record|key)\b|\b(getattr|vars|asdict)\(")


def make_pipeline(settings: Settings) -> Pipeline:
    """Makes the steps. Settings that cannot work raise UsageError, before any source is read."""
    if settings.latents.model:  # what was encoded cannot be drawn or cropped again
        settings = replace(settings, sample_on_read=False, transform_on_read=False)
    sampler = make_step(settings.sampling, SAMPLERS, "sampling", "sample")
    specs = _transform_specs(settings)
    steps: list[Any] = [
        TorchvisionTransform(spec)
        if torchvision_name(spec)
        else make_step(spec, TRANSFORMS, "transform", "plan")
        for spec in specs
    ]
    conflicts.check_settings(settings, sampler, steps)
    # A step that trims clips, as buckets do, leaves their length open.
    trims = any(isinstance(step, TrimsClips) for step in steps)
    read = settings.read
    if settings.sample_on_read:
        read = replace(read, sampling=settings.sampling)
    if settings.frames == "copy":
        read = replace(read, transform=[*specs, *read.transform])
        steps = [postpone(steps)]
    elif settings.transform_on_read:
        count = len(list(takewhile(lambda step: isinstance(step, InspectingCrop), steps)))
        read = replace(read, transform=[*specs[count:], *read.transform])
        specs, steps = specs[:count], steps[:count]
    conflicts.check_steps(settings, steps, read)
    length = sampler.num_frames if isinstance(sampler, HasLength) and not trims else None
    fields = _fields(settings, read, length)
    conflicts.check_fields(settings, fields)
    transform, curation = Compose(steps), make_curation(settings)
    analysis = _analysis(settings, sampler, transform, fields)
    pixels, codes = (settings.decoder, settings.engine), list(map(step_code, fields))
    identities = [
        # The 1 is part of every stored sample's fingerprints.
        fingerprint(1, code, field.identity(), Reads.PIXELS in field.reads and pixels)
        for field, code in zip(fields, codes, strict=True)
    ]
    narrowing = (
        n for n, field in enumerate(fields) if isinstance(field, ClipField) and field.narrows
    )
    plan = fingerprint(
        upgrade.REVISION,
        (settings.sampling, step_code(sampler), settings.sample_on_read),
        isinstance(sampler, NeedsCuts) and cuts.REVISION,
        (specs, list(map(step_code, steps))),
        (settings.seed, settings.folder_fps, settings.corrections, settings.audio.store),
        [identities[number] for number in narrowing],
        *(step.revision() for step in steps if isinstance(step, InspectingCrop)),
    )
    whole = [n for n, field in enumerate(fields) if _reads_whole_record(field, codes[n])]
    pipeline = Pipeline(
        settings, sampler, transform, analysis, curation, fields, read, identities, plan, whole
    )
    conflicts.check_curation(curation, pipeline.reads_source)
    return pipeline


def _reads_whole_record(field: Field, code: str) -> bool:
    """Whether a field reads its record without saying, through `inputs`, which parts."""
    if isinstance(field, RecordField):
        return type(field).inputs is RecordField.inputs
    return type(field).inputs is Field.inputs and bool(_READS_RECORD.search(code))


def _analysis(
    settings: Settings, sampler: Sampler, transform: Compose, fields: Sequence[Field]
) -> Analysis:
    if not any(Reads.CLIP in field.reads for field in fields):
        return Analysis()
    duplicates = settings.filter.duplicates
    return Analysis(
        sampler.cut_threshold if isinstance(sampler, NeedsCuts) else None,
        any(isinstance(step, InspectingCrop) for step in transform.transforms),
        # Where clips cover their sources, a copy is found by its clips.
        duplicates in ("similar", "mark")
        or (duplicates == "clips" and not isinstance(sampler, Tile)),
        duplicates == "clips",
    )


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
        field = make_step(spec, {}, "fields", "identity")
        if not isinstance(field, Field):
            raise UsageError(f"{spec['_target_']} must subclass a class of clipkiln.fields.")
        fields.append(field)
    return fields


def _transform_specs(settings: Settings) -> list[Spec]:
    """Puts `before_transform` first. A step that both lists name runs once, as `transform` says."""
    own, first = _steps(settings.transform), []
    for spec in _steps({"name": "compose", "steps": settings.before_transform}):
        names = [step.get("name", "") for step in own]
        first.append(own.pop(names.index(spec["name"])) if spec.get("name") in names else spec)
    return [*first, *own]


def _steps(spec: Spec) -> list[Spec]:
    if spec.get("name") != "compose":
        return [spec]
    listed = [{"name": step} if isinstance(step, str) else step for step in spec.get("steps", [])]
    try:
        return [inner for step in msgspec.convert(listed, list[Spec]) for inner in _steps(step)]
    except msgspec.ValidationError as error:
        raise UsageError(f"transform.steps must be a list of transforms: {error}.") from None
