"""A clip's object masks, as COCO RLE with exactly its frames' geometry."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField, Field, Files, SeeksOneFile
from clipkiln.fields.members import Members
from clipkiln.files import name
from clipkiln.manifests.mask_places import CVAT_MASKS, find_masks, mask_candidates
from clipkiln.manifests.media import stem
from clipkiln.records import Record
from clipkiln.sampling import Objects
from clipkiln.util.specs import Count, LargeCount, Number, Path, Spec, create
from clipkiln.video.plans import ClipPlan
from clipkiln.video.source import Source
from clipkiln.video.timeline import FrameIndices

if TYPE_CHECKING:
    from clipkiln.masks import Masks


@dataclass(frozen=True)
class MaskSettings:
    store: bool = False
    """Whether samples hold masks."""
    root: Path | None = None
    """The folder of masks, where it does not lie beside the frames."""
    sample_rate: Count = 1
    """Takes every nth frame, after `max_frames`."""
    max_frames: LargeCount | None = None
    """Uses only this many frames from the start of each video."""
    keep_unannotated: bool | None = None
    """Whether frames without masks are kept. By default, only for PNG masks outside training."""
    resize_masks: bool = False
    """Stretches a mask of the wrong size, instead of failing its record."""
    ann_every: Count = 4
    """The frames from one SA-V annotation to the next, unless its file has an `fps`."""
    frames_fps: Count = 24
    """The frame rate of SA-V's videos, for files that have an `fps`."""
    max_area_share: Number = 1.1
    """Leaves out SA-1B's masks that cover more of the picture than this."""
    min_stability: Number = -1.0
    """Leaves out SA-1B's masks with a lower stability score."""
    colours: bool = False
    """Whether each colour of an RGB mask is an object. CVAT's masks are always read so."""
    keep_void: bool = False
    """Whether a palette's index 255 is an object, and not void pixels."""

    def fields(self, sampling: Spec) -> list[Field]:
        trains = sampling.get("name") == "objects"
        training = create(sampling, {"objects": Objects}, "sampling") if trains else None
        return [ObjectMasks(self, training)] if self.store else []


@dataclass(frozen=True)
class ObjectMasks(ClipField, SeeksOneFile):
    settings: MaskSettings
    training: Objects | None

    def identity(self) -> Any:
        settings = msgspec.to_builtins(self.settings) | {"root": None}
        for switch in ("colours", "keep_void"):  # Released datasets were hashed without these.
            if not settings[switch]:
                del settings[switch]
        return settings, self.training

    def inputs(self, record: Record) -> Any:
        if "tracks" in record.files:  # One file has every video's masks, under its name.
            return record.source
        # An object's folder is its id.
        return [name(path) for role, path in record.files.items() if role != "subtitles"]

    def candidates(self, path: str, named: Files) -> Iterator[str]:
        own = named.get("tracks") or named.get("masks")
        return iter([own]) if own else mask_candidates(path, self.settings.root)

    def files(self, record: Record) -> Files:
        if "tracks" in record.files:
            return record.files
        path = record.files.get("masks") or find_masks(record.path, self.settings.root)
        if path is None:
            own = stem(record.path)
            raise BadInput(
                "missing",
                f"it has no masks: no Annotations/{own}, {own}_manual.json or {own}.json was "
                "found. Add them, or set masks.root=FOLDER.",
            )
        if CVAT_MASKS[0] in path.split("/")[-2:]:
            return {"renumbered": path}
        return {"object" if "masks" in record.files else "masks": path}

    def usable_frames(self, record: Record, source: Source, files: Files) -> FrameIndices:
        numbers = self.frame_numbers(source)
        ((role, path),) = files.items()
        if not os.path.isdir(path):
            usable = set(_read(self, source, record.source, role, path).usable)
            numbers = {index: number for index, number in numbers.items() if number in usable}
        return np.array(list(numbers), np.int64)

    def encode(self, plan: ClipPlan, source: Source, files: Files) -> Members:
        from clipkiln.masks import apply_geometry

        known = self.frame_numbers(source)
        numbers = [known[index] for index in plan.frame_indices.tolist()]
        ((role, path),) = files.items()
        masks = _read(self, source, plan.record.source, role, path).select(numbers)
        masks = apply_geometry(masks, plan.geometry)
        if not any(masks.visible(number) for number in self._starts(masks.usable, source)):
            raise Filtered("no_objects", "no frame that a clip can start on shows an object.")
        member = msgspec.json.decode(masks.to_json()) | {"frame_numbers": numbers}
        return {"masks.json": msgspec.json.encode(member)}

    def _starts(self, usable: tuple[int, ...], source: Source) -> tuple[int, ...]:
        """Returns the frames that a training clip may start on, which decide its objects."""
        training = self.training
        if training is None or source.timeline.still:
            return usable
        spare = len(usable) - training.num_frames
        if spare < 0 and training.short == "drop":
            raise Filtered(
                "too_short",
                f"it has {len(usable)} annotated frames, but sampling.num_frames is "
                f"{training.num_frames}. Lower that, or set sampling.short=pad.",
            )
        count = max(spare, 0) + 1
        forward = usable[:count] if training.reverse_time_prob < 1 else ()
        return forward + (usable[-count:] if training.reverse_time_prob > 0 else ())

    def frame_numbers(self, source: Source) -> dict[int, int]:
        """Maps frame indices to mask numbers: the file names if all are numeric, else indices."""
        stems = [stem(one) for one in source.frame_names]
        numbered = all(one.isdecimal() for one in stems) and not source.timeline.still
        numbers = [int(one) for one in stems] if numbered else []
        if len(set(numbers)) < len(source.timeline):
            numbers = list(range(len(source.timeline)))
        return dict(
            list(enumerate(numbers))[: self.settings.max_frames : self.settings.sample_rate]
        )


@functools.lru_cache(maxsize=1)
def _read(field: ObjectMasks, source: Source, video: str, role: str, path: str) -> "Masks":
    from clipkiln import masks  # only this recipe's workers pay for pycocotools

    settings, size = field.settings, source.timeline.size
    numbers, resize, keep = (
        field.frame_numbers(source),
        settings.resize_masks,
        settings.keep_unannotated,
    )
    names = {
        number: source.frame_names[index] if source.frame_names else f"{number:05}.png"
        for index, number in numbers.items()
    }
    if role == "tracks":
        return masks.read_tracks(path, video, names, size, resize_masks=resize)
    if os.path.isdir(path):
        in_objects = any(entry.is_dir() and entry.name.isdecimal() for entry in os.scandir(path))
        if in_objects or role == "object":
            return masks.read_object_folders(path, names, size, resize_masks=resize)
        keep = field.training is None if keep is None else keep
        found = masks.read_palette(
            path,
            names,
            size,
            resize_masks=resize,
            keep_unannotated=keep,
            colours=settings.colours or any(one in path.split("/")[-2:] for one in CVAT_MASKS),
            keep_void=settings.keep_void,
        )
        return masks.linked(found) if role == "renumbered" else found
    if source.timeline.still:
        limits = {
            "max_area_share": settings.max_area_share,
            "min_stability": settings.min_stability,
        }
        return masks.read_sa1b(path, size, num_frames=1, resize_masks=resize, **limits)
    return masks.read_sav(
        path,
        numbers.values(),
        size,
        ann_every=settings.ann_every,
        frames_fps=settings.frames_fps,
        resize_masks=resize,
        keep_unannotated=bool(keep),
    )
