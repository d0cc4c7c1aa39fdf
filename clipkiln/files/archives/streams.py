"""Seekable streams over a part of a file, on disk or at a URL."""

import errno
import functools
import io
import os
from collections.abc import Callable
from typing import Any, BinaryIO

from clipkiln.files import urls
from clipkiln.util.heartbeat import beat

_REQUEST_BYTES = 1 << 16
_reads_ranges: dict[str, bool] = {}


class _Window(io.RawIOBase):
    """A file of `size` bytes, which come from `read_at(offset, count)`."""

    def __init__(
        self, read_at: Callable[[int, int], bytes], size: int, owned: BinaryIO | None = None
    ) -> None:
        self._read_at, self._size, self._owned, self._position = read_at, size, owned, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError(errno.EINVAL, "it is cut short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        data = self._read_at(self._position, count) if count > 0 else b""
        if len(data) < count:
            raise OSError(errno.EIO, "it is cut short")
        buffer[: len(data)] = data
        self._position += len(data)
        beat()
        return len(data)

    def close(self) -> None:
        if self._owned:
            self._owned.close()
        super().close()


def window(stream: BinaryIO, start: int, size: int) -> BinaryIO:
    """Returns `size` bytes of `stream` from `start` as a stream, whose closing closes both."""

    def read_at(offset: int, count: int) -> bytes:
        stream.seek(start + offset)
        return stream.read(count)

    return io.BufferedReader(_Window(read_at, size, stream))


def open_ranges(path: str, size: int) -> BinaryIO:
    """Opens a file of this size, and fetches only the parts that are read if it is at a URL."""
    if not urls.is_url(path):
        return open(path, "rb")
    from clipkiln.files import fetching

    host = urls.host(path)
    if size > 1 and host not in _reads_ranges:
        _reads_ranges[host] = fetching.reads_ranges(path)
    if not (size and _reads_ranges.get(host)):
        return fetching.open_kept(path)
    ranges = _Window(functools.partial(fetching.read_range, path), size)
    return io.BufferedReader(ranges, _REQUEST_BYTES)
