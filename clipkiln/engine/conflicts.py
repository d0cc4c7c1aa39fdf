"""Refuses settings that cannot work together, before any source is read."""

from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from clipkiln.annotations.curation import Curation
from clipkiln.conf.schema import Settings
from clipkiln.errors import UsageError
from clipkiln.fields.base import Field
from clipkiln.fields.copied import require_consecutive
from clipkiln.fields.modelled import ModelField
from clipkiln.reading.spec import ReadSpec
from clipkiln.sampling import Sampler
from clipkiln.sampling.base import TrimsClips
from clipkiln.store.columns import OF_SOURCE
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.transforms.inspecting import InspectingCrop
from clipkiln.transforms.named import TorchvisionTransform
from clipkiln.video.analysis.measures import TEXT_MEASURES


def check_settings(settings: Settings, sampler: Sampler, steps: Sequence[object]) -> None:
    """Checks what must hold before the steps are divided between the build and the reader."""
    trims = any(isinstance(step, TrimsClips) for step in steps)
    if trims and (settings.sample_on_read or settings.transform_on_read):
        raise UsageError(
            "Buckets are assigned at the build. Set sample_on_read=false transform_on_read=false."
        )
    if settings.frames is None and settings.read.layout in ("tsn", "vos"):
        layout = settings.read.layout
        raise UsageError(f"The {layout} layout is made of frames. Leave out frames=null.")
    if settings.frames == "copy":
        _check_copying(settings, sampler)


def check_steps(settings: Settings, steps: Sequence[Any], read: ReadSpec) -> None:
    """Checks the steps that run at the build, and how the dataset will be read."""
    read.check()
    _check_companions(settings, read)
    for step in steps:
        if isinstance(step, TorchvisionTransform):
            from clipkiln.transforms.augmenting import check_for_build

            check_for_build(step, settings.masks.store or bool(settings.paired))
    if settings.latents.model or settings.latents.files:
        _check_latent_draws(settings, read)
    later = dropwhile(lambda step: isinstance(step, InspectingCrop), Compose(steps).transforms)
    _check_later_steps([*later, *read.steps().transforms])


def check_fields(settings: Settings, fields: Sequence[Field]) -> None:
    """Checks that there is something to store, and a device for its models."""
    if not fields:
        raise UsageError(
            "The settings ask for nothing to be stored. Set features.streams=[FOLDER,...], "
            "features.model= or frames=mp4."
        )
    if settings.runner.name != "local":
        return  # `device` is about the cluster's nodes
    if settings.device.startswith("cuda"):
        from clipkiln.models.device.choice import resolve_device

        resolve_device(settings.device)
    for field in fields:
        if isinstance(field, ModelField):
            field.model.check(settings.device)


def check_curation(curation: Curation, reads_source: bool) -> None:
    """Refuses a range on a word, and what needs a video where none is read."""
    for name in (
        c.key for c in curation.conditions if c.key.removeprefix("scores.") in TEXT_MEASURES
    ):
        raise UsageError(
            f"filter.{name} is a range, but that score is a word. Write a condition such as "
            "\"filter.where=camera <> 'static'\"."
        )
    if reads_source:
        return
    if curation.annotators:
        raise UsageError(
            "Captioners, scores and other annotators need clips, but these settings read no "
            "video. Set frames=mp4, or leave them out."
        )
    for condition in curation.conditions:
        if condition.columns & {*OF_SOURCE, "start", "end", "frames", "height", "width"}:
            raise UsageError(
                f"filter.{condition.key} needs the video, but these settings read none. Set "
                f"frames=mp4; or for a column of the manifest, use filter.columns.NAME."
            )


def _check_copying(settings: Settings, sampler: Sampler) -> None:
    if settings.latents.model:
        raise UsageError(
            "Latents are made of transformed frames, but with frames=copy every transform runs on "
            "reading. Set frames=null or frames=mp4."
        )
    if not settings.sample_on_read:
        require_consecutive(sampler)


def _check_later_steps(steps: Sequence[object]) -> None:
    for step in steps:
        if isinstance(step, InspectingCrop):
            name = next((n for n, cls in TRANSFORMS.items() if type(step) is cls), repr(step))
            raise UsageError(
                f"{name} looks at the source's pictures, so it must be the first step, and run "
                f"while building. Write transform=[{name},cover]."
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
