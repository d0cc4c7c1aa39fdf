"""facebookresearch/sam2's trainer: JPEG frames, and a palette PNG of the objects in each."""

import json
from typing import Any

import numpy as np

from clipkiln.exports import media
from clipkiln.exports.clips.format import Format, TrainerIndex
from clipkiln.exports.clips.layout import Files, UnpackedSample, splits_together
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.exports.names import split_names
from clipkiln.masks import Masks, rle

_MAX_OBJECTS = 255
# Any distinct colours will do, since the trainer reads a pixel's index. The background is black.
_PALETTE = bytes(number * factor % 256 for number in range(256) for factor in (151, 83, 211))


def _masks(sample: UnpackedSample) -> Masks:
    if "masks.json" not in sample.members:
        raise Unsuitable("needs masks, and this dataset has none. Build with recipe=sam2.")
    return Masks.from_json(sample.members["masks.json"])


def _files(sample: UnpackedSample) -> Files:
    """Writes only the annotated frames, since the trainer fails on a frame without a PNG."""
    masks = _masks(sample)
    ids = masks.object_ids
    if len(ids) > _MAX_OBJECTS:
        raise Unsuitable(
            f"reads up to {_MAX_OBJECTS} objects from a PNG, but {sample.meta['source']} has "
            f"{len(ids)}. Leave it out with --where or filter.exclude."
        )
    keeps_ids = all(0 < one <= _MAX_OBJECTS for one in ids)
    values = {one: one if keeps_ids else value for value, one in enumerate(ids, 1)}
    stored = json.loads(sample.members["masks.json"])["frame_numbers"]
    positions = [stored.index(number) for number in masks.usable]
    files = {}
    for number, jpeg in zip(
        masks.usable, media.jpegs(sample.members, sample.meta, positions), strict=True
    ):
        picture = np.zeros(masks.size, np.uint8)
        for one, mask in sorted(masks.frames[number].items(), key=lambda it: -rle.area(it[1])):
            picture[rle.decode(mask)] = values[one]
        files[f"JPEGImages/*/{number:05}.jpg"] = jpeg
        files[f"Annotations/*/{number:05}.png"] = media.png(picture, _PALETTE)
    return files


def _details(sample: UnpackedSample) -> dict[str, Any]:
    masks = _masks(sample)
    overlaps = any(
        np.sum([rle.decode(mask) for mask in objects.values()], axis=0).max() > 1
        for objects in masks.frames.values()
        if len(objects) > 1
    )
    return {"frames": len(masks.usable), "overlaps": overlaps}


def _template(index: TrainerIndex) -> None:
    splits = index.by(lambda clip: clip.row.split)
    for split, name in split_names(splits).items():
        path = index.add(f"{name}.txt", "".join(f"{clip.name}\n" for clip in splits[split]))
        paths = {"img_folder": f"{index.root}/JPEGImages", "gt_folder": f"{index.root}/Annotations"}
        lines = [
            f"{key}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in (paths | {"file_list_txt": path}).items()
        ]
        if split == index.trained_split:
            index.usage += ["# In the training config, under `dataset`:", *lines]
        else:
            index.usage.append(f"# The split {name} is held out, with {lines[-1]}")
    shortest = min(clip.details["frames"] for clip in index.clips)
    index.usage.append(f"# scratch.num_frames must be {shortest} or less, or videos are skipped.")
    if overlapping := [clip for clip in index.clips if clip.details["overlaps"]]:
        index.notes.append(
            f"Objects overlap in {len(overlapping):,} of the clips, such as {overlapping[0].name}. "
            "A PNG holds one object for each pixel, so the smaller object gets it."
        )


FORMAT = Format(
    "SAM 2",
    _template,
    files=_files,
    details=_details,
    split_folders=splits_together,
    paired={},
    captioned=False,
)
