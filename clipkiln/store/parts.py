"""Appends a batch's samples to parts: files under work/, which packing copies into shards."""

import os
import uuid
from collections.abc import Sequence

from clipkiln.store import tars
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import WORK, Storage


def overflows(samples: int, size: int, max_samples: int, max_bytes: int) -> bool:
    """Whether so many samples, of this size together, are too much for one shard or part."""
    return samples > max_samples or size + len(tars.END_OF_TAR) > max_bytes


class PartWriter:
    """No part is larger than a shard, so each can be deleted soon after its packing begins."""

    def __init__(self, storage: Storage, max_bytes: int, max_samples: int) -> None:
        self._storage, self._folder = storage, storage.staging(WORK)
        self._limits = max_samples, max_bytes
        self._last: dict[str, tuple[str, int, int]] = {}
        """Each split's last part, with its size and its number of samples."""
        self._unsaved: set[str] = set()

    def append(self, split: str, pieces: Sequence[tars.Bytes]) -> Place:
        """Writes one sample's tar entries. If that fails, it can be called again."""
        size = sum(map(len, pieces))
        part, offset, samples = self._last.get(split, ("", 0, 0))
        if part not in self._unsaved or overflows(samples + 1, offset + size, *self._limits):
            part, offset, samples = f"{WORK}/{uuid.uuid4().hex}.part", 0, 0
        with open(self._local(part), "r+b" if offset else "wb", tars.BUFFER_BYTES) as file:
            file.seek(offset)
            file.writelines(pieces)
        self._last[split] = part, offset + size, samples + 1
        self._unsaved.add(part)
        return Place(part, offset, size, tars.checksum(*pieces))

    def save(self) -> None:
        """Makes what was appended durable."""
        for part in sorted(self._unsaved):
            self._storage.put(self._local(part), part)
            self._unsaved.remove(part)

    def _local(self, part: str) -> str:
        return os.path.join(self._folder, os.path.basename(part))
