"""Tar members on their way to a shard: small ones as bytes, large ones in scratch files."""

import io
import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

_LARGE_BYTES, _BUFFER_BYTES = 1 << 16, 1 << 18


class Blob(msgspec.Struct, frozen=True, gc=False):
    path: str
    offset: int
    size: int


Members = Mapping[str, bytes | Blob]
"""A sample's files by suffix, without the leading dot: `txt`, `000.jpg`."""


def load(members: Members) -> dict[str, bytes]:
    loaded = {suffix: value for suffix, value in members.items() if not isinstance(value, Blob)}
    blobs = {suffix: value for suffix, value in members.items() if isinstance(value, Blob)}
    for path in {blob.path for blob in blobs.values()}:
        with open(path, "rb") as file:
            for suffix, blob in blobs.items():
                if blob.path == path:
                    file.seek(blob.offset)
                    loaded[suffix] = file.read(blob.size)
    return loaded


def spooled(members: Members, folder: Callable[[], str], small_too: bool = False) -> Members:
    """Moves large members from memory to a scratch file, so that passing them on copies nothing."""
    least = 0 if small_too else _LARGE_BYTES
    large = {s: v for s, v in members.items() if not isinstance(v, Blob) and len(v) > least}
    if not large:
        return members
    spool = Spool(folder())
    with spool.file:
        return {**members, **{suffix: spool.add(data) for suffix, data in large.items()}}


def npy_bytes(array: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()


class Spool:
    """A scratch file that members are written to as they are made, so that memory stays flat."""

    def __init__(self, folder: str) -> None:
        descriptor, self.path = tempfile.mkstemp(dir=folder)
        self.file: BinaryIO = os.fdopen(descriptor, "w+b", _BUFFER_BYTES)

    def add(self, data: bytes) -> Blob:
        offset = self.file.tell()
        return Blob(self.path, offset, self.file.write(data))

    def close(self) -> Blob:
        """Closes the file, and returns its whole content as one blob."""
        with self.file:
            return Blob(self.path, 0, self.file.seek(0, os.SEEK_END))
