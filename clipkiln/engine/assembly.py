"""Turns settings into a Pipeline, and fingerprints its steps."""

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from clipkiln.annotations.choosing import make_curation
from clipkiln.annotations.curation import Curation
from clipkiln.annotations.scores import OwnScore, Score
from clipkiln.conf.schema import Settings
from clipkiln.engine import conflicts
from clipkiln.engine.pipeline import Analysis, Pipeline
from clipkiln.errors import UsageError
from clipkiln.fields.base import ClipField, Field, Reads
from clipkiln.fields.copied import CopiedFrames, postpone
from clipkiln.fields.frames import Frames
from clipkiln.fields.paired import paired_fields
from clipkiln.reading.spec import ReadSpec
from clipkiln.sampling import SAMPLERS, Sampler, Tile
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
        read = replace(read, transform=[*specs, *read.transform])
        specs, steps = [], []
    conflicts.check_steps(settings, steps, read)
    length = sampler.num_frames if isinstance(sampler, HasLength) and not trims else None
    fields = _fields(settings, read, length)
    conflicts.check_fields(settings, fields)
    transform, curation = Compose(steps), _curation(settings)
    analysis = _analysis(settings, sampler, transform, curation, fields)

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


def _analysis(
    settings: Settings,
    sampler: Sampler,
    transform: Compose,
    curation: Curation,
    fields: Sequence[Field],
) -> Analysis:
    if any(Reads.CLIP in field.reads for field in fields):
        return Analysis(
            sampler.cut_threshold if isinstance(sampler, NeedsCuts) else None,
            any(isinstance(step, RemoveBorders) for step in transform.transforms),
            bool(curation.measures),
            settings.filter.duplicates in ("similar", "mark"),
        )
    if curation.annotators or curation.stored_scores:
        raise UsageError(
            "Captioners, scores and embeddings need clips, but these settings read no video. "
            "Set frames=mp4, or leave them out."
        )
    return Analysis()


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
