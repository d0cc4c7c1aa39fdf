"""Assigns each record to the split that its manifest names, or else to one by a stable hash."""

import posixpath
from dataclasses import dataclass, field

from clipkiln.errors import BadInput
from clipkiln.manifests.media import IMAGE_SUFFIXES, is_animated, suffix
from clipkiln.records import Record
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Share

_TRAINING = ("train", "training")


def position_of(text: str) -> float:
    """Hashes a content digest, a name or a group to a number from 0 up to 1."""
    return int(fingerprint("split", text)[:13], 16) / 16**13


@dataclass(frozen=True)
class Splits:
    default: str = "train"
    shares: dict[str, Share] = field(default_factory=dict)
    """The share that each split gets of the records that name none. The rest go to `default`."""
    by: str | None = None
    """Records with equal values in this column share a split; None groups them by content."""
    stills: str | None = None
    """If set, the still images that are not held out go to the split of this name."""

    def __post_init__(self) -> None:
        if sum(self.shares.values()) > 1 + 1e-9:
            raise ValueError(f"the shares {self.shares} add up to more than 1")

    def of(self, record: Record, position: float | None = None) -> str:
        """Returns the record's split. `position` is that of its content, where that is known."""
        is_still = self._is_still(record)
        split = record.split or self.default
        # Shares are of videos, but a still goes with its group.
        if self.shares and not record.split and not (is_still and not self._has_group(record)):
            if self.by is not None:
                position = position_of(self._group(record))
            split = self.at(self.position_of_name(record.source) if position is None else position)
        is_for_training = split == self.default or split.lower() in _TRAINING
        return self.stills if self.stills and is_still and is_for_training else split

    def goes_by_content(self, record: Record) -> bool:
        """Whether the record's split follows from the position of its video's content."""
        return bool(self.shares) and not (record.split or self.by or self._is_still(record))

    def at(self, position: float) -> str:
        """Returns the split whose share covers this position."""
        for name in sorted(self.shares.keys() - {self.default}):
            position -= self.shares[name]
            if position < 0:
                return name
        return self.default

    @staticmethod
    def position_of_name(source: str) -> float:
        return position_of(posixpath.normpath(source.replace("\\", "/")))

    def _is_still(self, record: Record) -> bool:
        """Whether it is an image, and images are set apart."""
        is_image = bool(self.stills) and suffix(record.source) in IMAGE_SUFFIXES
        return is_image and not is_animated(record.path)

    def _has_group(self, record: Record) -> bool:
        return self.by is not None and record.extra.get(self.by) not in (None, "")

    def _group(self, record: Record) -> str:
        group = record.extra.get(self.by or "")
        if not self._has_group(record):
            raise BadInput(
                "no_group",
                f"it has no value in the extra column {self.by!r}. Fill it in, or set split.by to "
                f"one of its extra columns: {', '.join(record.extra) or 'it has none'}.",
            )
        # Tables turn a column of whole numbers into floats once a cell is empty.
        return str(int(group) if isinstance(group, float) and group.is_integer() else group)
