"""Appends samples to parts under work/, and begins a new part wherever a new shard would begin.

So a part that was filled in key order is already a shard, and packing need not copy it.
"""

import os
import uuid
from collections.abc import Sequence

import msgspec

from clipkiln.store import tars
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import WORK, Storage


def overflows(samples: int, size: int, max_samples: int, max_bytes: int) -> bool:
    """Whether so many samples, of this size together, are too much for one shard or part."""
    return samples > max_samples or size + len(tars.END_OF_TAR) > max_bytes


class _End(msgspec.Struct):
    """A split's last part, and how much it holds."""

    part: str
    size: int = 0
    samples: int = 0


class Filling(msgspec.Struct):
    """Where the next sample of each split goes. It holds no open file, so any process can go on."""

    folder: str
    """The local folder in which the parts are written: `Storage.staging(WORK)`."""
    max_bytes: int
    max_samples: int
    ends: dict[str, _End] = {}
    unsaved: set[str] = set()

    def append(self, split: str, pieces: Sequence[tars.Bytes]) -> Place:
        """Writes one sample's tar entries. The part is a whole tar again afterwards."""
        size, end = sum(map(len, pieces)), self.ends.get(split)
        if end is None or overflows(
            end.samples + 1, end.size + size, self.max_samples, self.max_bytes
        ):
            end = _End(f"{WORK}/{uuid.uuid4().hex}.part")
        with open(self._local(end.part), "r+b" if end.size else "wb", tars.BUFFER_BYTES) as file:
            file.seek(end.size)
            file.writelines([*pieces, tars.END_OF_TAR])
        self.ends[split] = _End(end.part, end.size + size, end.samples + 1)
        self.unsaved.add(end.part)
        return Place(end.part, end.size, size, tars.checksum(*pieces))

    def save(self, storage: Storage) -> None:
        """Makes what was appended durable. Only a part in a local dataset can grow after that."""
        for part in sorted(self.unsaved):
            storage.put(self._local(part), part)
            self.unsaved.remove(part)

    def _local(self, part: str) -> str:
        return os.path.join(self.folder, os.path.basename(part))
