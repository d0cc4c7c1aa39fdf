"""Masks from Segment Anything's JSON files.

`size` is the frames' height and width. A mask of another size is the BadInput `mask_size`,
unless `resize_masks` is set.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from clipkiln.errors import BadInput
from clipkiln.geometry import Size
from clipkiln.masks import rle
from clipkiln.masks.model import Masks
from clipkiln.masks.resample import fit
from clipkiln.masks.rle import Rle
from clipkiln.masks.sources import reading
from clipkiln.transforms.base import at_least

_Table = list[list[Any] | None]


class _Video(msgspec.Struct):
    masklet: _Table | None = None
    masks: _Table | None = None
    fps: float | list[float] | None = None


class _Object(msgspec.Struct):
    segmentation: Any
    area: float | None = None
    uncertain_iou: float | None = None
    stability_score: float | None = None


class _Image(msgspec.Struct):
    annotations: list[_Object]


def read_sav(
    path: str,
    frames: Iterable[int],
    size: Size,
    *,
    ann_every: int = 4,
    frames_fps: int = 24,
    resize_masks: bool = False,
    keep_unannotated: bool = False,
) -> Masks:
    """Reads an SA-V file's masks for the frames numbered `frames`. Object ids start at 0.

    Annotation j is of frame j * `ann_every`, which an `fps` in the file sets to `frames_fps` /
    fps. Frames without an annotation or with a null object are not usable, unless
    `keep_unannotated` is set; what they lack is then absent.
    """
    at_least(1, ann_every=ann_every, frames_fps=frames_fps)
    with reading(path) as data:
        video = _parse(data, _Video | _Table, "SA-V")
        if isinstance(video, list):
            video = _Video(masklet=video)
        table = [row or [] for row in video.masklet or video.masks or []]
        if video.fps is not None:
            ann_every = _spacing(video.fps, frames_fps)
        count = max(map(len, table), default=0)
        found: dict[int, dict[int, Rle]] = {}
        for number in sorted(frames):
            index, between = divmod(number, ann_every)
            if not between and 0 <= index < len(table):
                found[number] = {
                    key: _fitted(mask, size, resize_masks)
                    for key, mask in enumerate(table[index])
                    if mask is not None
                }
            elif keep_unannotated:
                found[number] = {}
        if not any(found.values()):
            raise BadInput(
                "no_masks",
                f"none of its {len(table)} annotations, one every {ann_every} frames, has a mask "
                "for these frames. Check its 'masklet' list and ann_every.",
            )
    usable = [number for number in found if keep_unannotated or len(found[number]) == count]
    return Masks(size, found, tuple(usable))


def read_sa1b(
    path: str,
    size: Size,
    *,
    num_frames: int = 1,
    max_area_share: float = 1.1,
    min_stability: float = -1.0,
    resize_masks: bool = False,
) -> Masks:
    """Reads an SA-1B image's masks, repeated as frames 0 to `num_frames` - 1.

    Masks that are empty, cover `max_area_share` of the image or more, or score below
    `min_stability` (`uncertain_iou`, or else `stability_score`) are dropped. The rest are
    numbered from 0.
    """
    at_least(1, num_frames=num_frames)
    kept: dict[int, Rle] = {}
    with reading(path) as data:
        listed = _parse(data, _Image, "SA-1B").annotations
        for item in listed:
            score = item.stability_score if item.uncertain_iou is None else item.uncertain_iou
            if item.area == 0 or (score is not None and score < min_stability):
                continue
            mask = _fitted(item.segmentation, size, resize_masks)
            if 0 < rle.area(mask) / (size[0] * size[1]) < max_area_share:
                kept[len(kept)] = mask
        if not kept:
            raise BadInput(
                "no_masks",
                f"none of its {len(listed)} masks is left at max_area_share {max_area_share} and "
                f"min_stability {min_stability}. Loosen them, or leave the image out.",
            )
    return Masks(size, dict.fromkeys(range(num_frames), kept), tuple(range(num_frames)))


def _parse(data: bytes, schema: Any, kind: str) -> Any:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=schema)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(
            "bad_mask", f"it is not an {kind} annotation ({error}). Export it again."
        ) from None


def _spacing(fps: float | list[float], frames_fps: int) -> int:
    rate = next(iter(fps), 0) if isinstance(fps, list) else fps
    if rate <= 0 or frames_fps % rate:
        raise BadInput(
            "annotation_fps",
            f"its fps of {rate:g} does not divide frames_fps {frames_fps}. Set frames_fps to "
            "the frames' rate.",
        )
    return round(frames_fps / rate)


def _fitted(value: Any, size: Size, resize: bool) -> Rle:
    mask = rle.checked(value)
    return mask if mask["size"] == list(size) else rle.encode(fit(rle.decode(mask), size, resize))
