"""Gives lasting ids to objects that each frame numbers anew, as CVAT's exports do."""

import math
from collections.abc import Callable, Iterator

from pycocotools import mask as coco

from clipkiln.masks.model import Masks
from clipkiln.masks.rle import Rle


def linked(masks: Masks) -> Masks:
    """Follows each object by its overlap with where it was last seen, or else by nearness.

    An object that matches none gets a new id. The first frame's objects keep theirs.
    """
    last_seen: dict[int, Rle] = {}
    previous: dict[int, Rle] = {}
    frames = {}
    for number, objects in sorted(masks.frames.items()):
        ids: dict[int, int] = {}
        for known, closeness in (
            (previous, _overlap),
            (previous, _nearness),
            (last_seen, _overlap),
        ):
            ids |= _pairs(objects, known, ids, closeness)
        moved, lost = sorted(objects.keys() - ids), sorted(previous.keys() - {*ids.values()})
        if len(moved) == len(lost):  # They have jumped, but CVAT keeps their order.
            ids |= dict(zip(moved, lost, strict=True))
        for key in sorted(objects.keys() - ids):
            ids[key] = max([*last_seen, *ids.values()]) + 1 if last_seen else key
        frames[number] = {ids[key]: mask for key, mask in objects.items()}
        last_seen |= frames[number]
        previous = frames[number] or previous
    return Masks(masks.size, frames, masks.usable)


def _pairs(
    objects: dict[int, Rle],
    known: dict[int, Rle],
    taken: dict[int, int],
    closeness: Callable[[Rle, Rle], float],
) -> dict[int, int]:
    """Pairs the objects and the ids that `taken` has left, the closest first."""

    def scored() -> Iterator[tuple[float, int, int]]:
        for key in objects.keys() - taken:
            for object_id in known.keys() - {*taken.values()}:
                yield -closeness(objects[key], known[object_id]), key, object_id

    found: dict[int, int] = {}
    for score, key, object_id in sorted(scored()):
        if score < 0 and key not in found and object_id not in found.values():
            found[key] = object_id
    return found


def _overlap(first: Rle, second: Rle) -> float:
    return float(coco.iou([first], [second], [0])[0][0])


def _nearness(first: Rle, second: Rle) -> float:
    """Positive if the centres of two masks' boxes lie within the smaller box's diagonal."""
    boxes = [coco.toBbox(mask) for mask in (first, second)]
    distance = math.dist(*(box[:2] + box[2:] / 2 for box in boxes))
    return min(math.hypot(*box[2:]) for box in boxes) - distance
