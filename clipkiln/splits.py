"""Which split a record is in: the manifest's word, or a stable hash."""

from dataclasses import dataclass, field

from clipkiln.errors import BadInput
from clipkiln.hashing import fingerprint
from clipkiln.manifests.media import IMAGE_SUFFIXES, suffix
from clipkiln.records import Record
from clipkiln.specs import Share


@dataclass(frozen=True)
class Splits:
    default: str = "train"
    shares: dict[str, Share] = field(default_factory=dict)
    """Of the records whose manifest names no split. The rest go to `default`."""
    by: str | None = None
    """A column whose equal values must stay together; None for the source."""
    stills: str | None = None
    """A split of their own for still images."""

    def __post_init__(self) -> None:
        if sum(self.shares.values()) > 1 + 1e-9:
            raise ValueError(f"the shares {self.shares} add up to more than 1")

    def of(self, record: Record) -> str:
        if self.stills and suffix(record.source) in IMAGE_SUFFIXES:
            return self.stills
        if record.split or not self.shares:
            return record.split or self.default
        group = record.source if self.by is None else record.extra.get(self.by)
        if group in (None, ""):
            raise BadInput("no_group", f"its {self.by} column (split.by) is empty. Fill it in.")
        position = int(fingerprint("split", str(group))[:13], 16) / 16**13
        for name in sorted(self.shares.keys() - {self.default}):
            position -= self.shares[name]
            if position < 0:
                return name
        return self.default
