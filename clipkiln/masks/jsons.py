"""Reads masks from the JSON files of Segment Anything and YouTube-VIS.

`size` is the frames' height and width. A mask of another size is the BadInput `mask_size`,
unless `resize_masks` is set.
"""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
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


class _TrackedVideo(msgspec.Struct):
    id: int | str
    file_names: list[str]


class _Track(msgspec.Struct):
    video_id: int | str
    segmentations: msgspec.Raw


class _Tracks(msgspec.Struct):
    videos: list[_TrackedVideo]
    annotations: list[_Track] | None = None


def read_tracks(
    path: str, folder: str, frames: Mapping[int, str], size: Size, *, resize_masks: bool = False
) -> Masks:
    """Reads the masks of the frame folder `folder` from a YouTube-VIS file. Ids start at 1.

    `frames` has the file name of each frame number. Frames that the file omits are not usable.
    """
    document = _parse_tracks(path, os.stat(path).st_ctime_ns)
    numbers = {f"{folder}/{name}": number for number, name in frames.items()}
    found: dict[int, dict[int, Rle]] = {}
    for video in (one for one in document.videos if numbers.keys() & one.file_names):
        found = {numbers[name]: {} for name in video.file_names if name in numbers}
        tracks = (one for one in document.annotations or () if one.video_id == video.id)
        for key, track in enumerate(tracks, 1):
            listed = _parse(bytes(track.segmentations), list[Any], "instance track")
            for name, mask in zip(video.file_names, listed, strict=False):
                if mask and name in numbers:
                    found[numbers[name]][key] = _fitted(mask, size, resize_masks)
    if not any(found.values()):
        raise BadInput("no_masks", f"{path} has no mask for its frames. Add them, or leave it out.")
    return Masks(size, found, tuple(sorted(found)))


@lru_cache(maxsize=1)
def _parse_tracks(path: str, changed_ns: int) -> _Tracks:
    """Parses the file once for all its videos. `changed_ns` only keeps the cache fresh."""
    with reading(path) as data:
        tracks: _Tracks = _parse(data, _Tracks, "instance track")
        return tracks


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
