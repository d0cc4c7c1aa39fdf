"""A video's masks, whatever they were read from, and their `.masks.json` form."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from clipkiln.errors import BadInput
from clipkiln.geometry import Size
from clipkiln.masks import rle
from clipkiln.masks.rle import Rle

_NO_OBJECT = -1


class _Row(msgspec.Struct):
    frame: int
    usable: bool
    object_id: int
    size: tuple[int, int]
    counts: str


class _Member(msgspec.Struct):
    size: tuple[int, int]
    masks: list[_Row]


@dataclass(frozen=True)
class Masks:
    size: Size
    """The height and width of every mask."""
    frames: dict[int, dict[int, Rle]]
    """Each frame's masks, by frame number and then by object id. An unlisted object is absent."""
    usable: tuple[int, ...]
    """The frames that samplers may pick, in order. Each is a key of `frames`."""

    @property
    def object_ids(self) -> list[int]:
        return sorted({object_id for objects in self.frames.values() for object_id in objects})

    def visible(self, frame: int) -> list[int]:
        """The objects with at least one pixel in `frame`."""
        return sorted(key for key, mask in self.frames.get(frame, {}).items() if rle.area(mask))

    def select(
        self, frames: Iterable[int] | None = None, object_ids: Iterable[int] | None = None
    ) -> "Masks":
        """Keeps only these frames and objects, under the same numbers. None keeps them all."""
        numbers = set(self.frames if frames is None else frames)
        ids = set(self.object_ids if object_ids is None else object_ids)
        kept = {
            number: {key: mask for key, mask in objects.items() if key in ids}
            for number, objects in self.frames.items()
            if number in numbers
        }
        return Masks(self.size, kept, tuple(number for number in self.usable if number in kept))

    def to_json(self) -> bytes:
        """Encodes as `{"size", "masks": [{"frame", "usable", "object_id", "size", "counts"}]}`.

        Each row is a COCO RLE. A frame without objects has one empty row with the id -1, so
        that readers which infer a schema find the same types in every sample.
        """
        usable, nothing = set(self.usable), {_NO_OBJECT: rle.empty(self.size)}
        rows = [
            _Row(number, number in usable, object_id, self.size, mask["counts"])
            for number in sorted(self.frames)
            for object_id, mask in sorted((self.frames[number] or nothing).items())
        ]
        return msgspec.json.encode(_Member(self.size, rows))

    @classmethod
    def from_json(cls, data: bytes | str) -> "Masks":
        """Decodes what `to_json` wrote. Each mask's runs are checked only when it is used."""
        try:
            member = msgspec.json.decode(data, type=_Member)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise BadInput(
                "bad_mask", f"the .masks.json is damaged ({error}). Build the dataset again."
            ) from None
        frames: dict[int, dict[int, Rle]] = {}
        for row in member.masks:
            objects = frames.setdefault(row.frame, {})
            if row.object_id != _NO_OBJECT:
                objects[row.object_id] = {"size": list(member.size), "counts": row.counts}
        usable = sorted({row.frame for row in member.masks if row.usable})
        return cls(member.size, frames, tuple(usable))
