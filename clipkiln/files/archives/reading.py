"""Does for a path inside an archive what `clipkiln.files` does for any other."""

import contextlib
import errno
import io
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from clipkiln.files import paths, urls
from clipkiln.files.archives import index, streams, zips
from clipkiln.files.archives.member import CELL, FOLDER, STORED, ZIP_STORED, Member
from clipkiln.util.hashing import fingerprint

_COPY_BYTES = 8 << 20
_LONGEST_NAME = 60  # characters, of up to four bytes each


@dataclass(frozen=True)
class Inside:
    """A path in an archive. It need not exist, and with an empty `name` it is the top folder."""

    archive: index.Archive
    name: str

    def exists(self) -> bool:
        return self.archive.member(self.name) is not None

    def is_dir(self) -> bool:
        member = self.archive.member(self.name)
        return member is not None and member.kind == FOLDER

    def walk(self) -> Iterator[tuple[str, list[str], list[str]]]:
        folders: list[str] = []
        names: list[str] = []
        for member in self.archive.children(self.name):
            (folders if member.kind == FOLDER else names).append(posixpath.basename(member.name))
        if self.is_dir():
            yield self._path, folders, names
            for name in folders:
                yield from Inside(self.archive, posixpath.join(self.name, name)).walk()

    def stamp(self) -> tuple[str, int]:
        """Returns a token that changes with the archive, and the member's size."""
        member = self._member()
        inner = self._files() if member.kind == FOLDER else [member]
        if self.archive.stamp.startswith(urls.UNSURE):
            token = urls.UNSURE + uuid.uuid4().hex[:16]
        else:
            token = fingerprint(self.archive.stamp, self.name)[:16]
        return token, sum(member.size for member in inner)

    def open(self) -> BinaryIO:
        member = self._member()
        if member.data is not None:
            return io.BytesIO(member.data)
        if member.kind == FOLDER:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), urls.redact(self._path))
        with contextlib.ExitStack() as stack:
            stream = stack.enter_context(self.archive.open())
            if member.kind == CELL:
                from clipkiln.files.archives import parquet

                return parquet.open_member(stream, member)
            if member.kind == STORED:
                opened = streams.window(stream, member.offset, member.size)
            else:
                opened = zips.open_member(stream, member)
            stack.pop_all()
            return opened

    def byte_range(self) -> range | None:
        """Returns where a member's very bytes lie in a local archive; None if they do not."""
        member = self._member()
        if member.kind not in (STORED, ZIP_STORED) or urls.is_url(self.archive.path):
            return None
        start = member.offset
        if member.kind == ZIP_STORED:
            with self.archive.open() as stream:
                start = zips.data_offset(stream, member)
        return range(start, start + member.size)

    def copy_under(self, scratch: str) -> str:
        """Copies the member or the folder into a new folder under `scratch`, keeping its name."""
        name = posixpath.basename(self.name)[-_LONGEST_NAME:]
        target = os.path.join(tempfile.mkdtemp(dir=scratch), name if name.strip(".") else "source")
        for member in self._files() if self.is_dir() else [self._member()]:
            path = os.path.normpath(f"{target}/{member.name.removeprefix(self.name)}")
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with Inside(self.archive, member.name).open() as source, open(path, "wb") as copy:
                shutil.copyfileobj(source, copy, _COPY_BYTES)
        return target

    @property
    def _path(self) -> str:
        return paths.join(self.archive.path, self.name) if self.name else self.archive.path

    def _files(self) -> list[Member]:
        inner = self.archive.files_under(self.name)
        return [member for member in inner if "/." not in member.name.removeprefix(self.name)]

    def _member(self) -> Member:
        member = self.archive.member(self.name)
        if member is None:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), urls.redact(self._path))
        if member.fault:
            raise OSError(errno.EIO, member.fault, urls.redact(self._path))
        return member
