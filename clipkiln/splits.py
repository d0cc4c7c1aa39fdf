"""Assigns each record to the split that its manifest names, or else to one by a stable hash."""

import posixpath
from dataclasses import dataclass, field

from clipkiln.errors import BadInput
from clipkiln.manifests.media import IMAGE_SUFFIXES, is_animated, suffix
from clipkiln.records import Record
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Share


@dataclass(frozen=True)
class Splits:
    default: str = "train"
    shares: dict[str, Share] = field(default_factory=dict)
    """The share that each split gets of the records that name none. The rest go to `default`."""
    by: str | None = None
    """Records with equal values in this column share a split; None groups them by source."""
    stills: str | None = None
    """If set, all still images go to the split of this name."""

    def __post_init__(self) -> None:
        if sum(self.shares.values()) > 1 + 1e-9:
            raise ValueError(f"the shares {self.shares} add up to more than 1")

    def of(self, record: Record) -> str:
        if self.stills and suffix(record.source) in IMAGE_SUFFIXES and not is_animated(record.path):
            return self.stills
        if record.split or not self.shares:
            return record.split or self.default
        position = int(fingerprint("split", self._group(record))[:13], 16) / 16**13
        for name in sorted(self.shares.keys() - {self.default}):
            position -= self.shares[name]
            if position < 0:
                return name
        return self.default

    def _group(self, record: Record) -> str:
        if self.by is None:  # a.mp4 and ./a.mp4 are one video
            return posixpath.normpath(record.source.replace("\\", "/"))
        group = record.extra.get(self.by)
        if group in (None, ""):
            raise BadInput(
                "no_group",
                f"it has no value in the extra column {self.by!r}. Fill it in, or set split.by to "
                f"one of its extra columns: {', '.join(record.extra) or 'it has none'}.",
            )
        # Tables turn a column of whole numbers into floats once a cell is empty.
        return str(int(group) if isinstance(group, float) and group.is_integer() else group)
