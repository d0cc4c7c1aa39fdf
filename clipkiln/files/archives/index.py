"""An archive's list of members, which is made once and cached until the archive changes."""

import contextlib
import functools
import os
import posixpath
import sqlite3
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from clipkiln.files import urls
from clipkiln.files.archives import streams
from clipkiln.files.archives.member import CELL, FOLDER, Member
from clipkiln.util.caches import cache_folder
from clipkiln.util.hashing import fingerprint

_VERSION = 1
_COLUMNS = ", ".join(f'"{name}"' for name in Member._fields)


@dataclass(frozen=True)
class Archive:
    path: str
    size: int
    stamp: str
    """Changes whenever the archive may have. It begins with `UNSURE` if a server cannot tell."""

    def open(self) -> BinaryIO:
        return streams.open_ranges(self.path, self.size)

    def member(self, name: str) -> Member | None:
        if not name:
            return Member("", FOLDER)
        # The last of several members of one name counts, as when a tar is unpacked.
        return next(self._select("name = ? ORDER BY rowid DESC", name), None)

    def children(self, folder: str) -> list[Member]:
        """Lists the members and folders that lie directly in `folder`."""
        return list({m.name: m for m in self._select("folder = ? AND name != ''", folder)}.values())

    def files_under(self, folder: str) -> list[Member]:
        bounds = (f"{folder}/", f"{folder}0") if folder else ("", "\U0010ffff")
        return list(self._select("name > ? AND name < ? AND kind != ?", *bounds, FOLDER))

    def cells(self) -> dict[str, dict[int, str]]:
        """Maps a Parquet file's columns of media to the member's name in each row."""
        found: dict[str, dict[int, str]] = {}
        for member in self._select("kind = ? AND name != '' ORDER BY rowid", CELL):
            found.setdefault(member.column, {})[member.offset] = member.name
        return found

    def faults(self) -> list[str]:
        """Says what is wrong with the archive as a whole, each as the rest of a sentence."""
        return [member.fault for member in self._select("name = ''")]

    def _select(self, condition: str, *values: Any) -> Iterator[Member]:
        rows = _index(self, os.getpid()).execute(
            f"SELECT {_COLUMNS} FROM members WHERE {condition}", values
        )
        return map(Member._make, rows.fetchall())


_known: dict[str, Archive | None] = {}
_scan_began = 0.0


def forget(new_scan: bool = False) -> None:
    """Makes later calls look at each archive once more. A new scan lists unsure ones again."""
    global _scan_began
    _known.clear()
    if new_scan:
        _scan_began = time.time()
        _index.cache_clear()


def find(path: str) -> Archive | None:
    """Returns the archive at `path`, or None if there is a folder or nothing."""
    try:
        return _known[path]
    except KeyError:
        archive = _known[path] = _remote(path) if urls.is_url(path) else _local(path)
        if archive:  # Paths that are made from this one may have lost its signature.
            _known[urls.split_query(urls.redact(path))[0]] = archive
        return archive


def _local(path: str) -> Archive | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    stamp = fingerprint(ascii(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return Archive(path, status.st_size, stamp) if stat.S_ISREG(status.st_mode) else None


def _remote(url: str) -> Archive | None:
    from clipkiln.files import objects

    entry = objects.find(url)
    if entry is None or entry.is_folder:
        return None
    stamp = fingerprint(urls.redact(url), entry)
    return Archive(url, entry.size, stamp if entry.validator else urls.UNSURE + stamp)


@functools.lru_cache(maxsize=64)
def _index(archive: Archive, process: int) -> sqlite3.Connection:
    """Opens the cached index, and makes it if it is stale. A forked `process` opens its own."""
    name = fingerprint(ascii(urls.redact(archive.path)), _VERSION)
    file = cache_folder("archives") / f"{name}.sqlite"
    with contextlib.suppress(sqlite3.DatabaseError):
        index = _connect(file)
        is_old = archive.stamp.startswith(urls.UNSURE) and file.stat().st_mtime < _scan_began
        if index.execute("SELECT stamp FROM about").fetchone() == (archive.stamp,) and not is_old:
            return index
        index.close()
    with archive.open() as stream, tempfile.TemporaryDirectory(dir=file.parent) as folder:
        _write(aside := Path(folder, "index"), archive.stamp, _listed(archive.path, stream))
        index = _connect(aside)
        aside.replace(file)
    return index


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{file.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False
    )


def _listed(path: str, stream: BinaryIO) -> Iterable[Member]:
    kind = urls.split_query(path)[0].rpartition(".")[2].lower()
    if kind == "parquet":
        from clipkiln.files.archives import parquet

        return parquet.members(stream)
    from clipkiln.files.archives import tars, zips

    return zips.members(stream) if kind == "zip" else tars.members(stream)


def _write(file: Path, stamp: str, members: Iterable[Member]) -> None:
    with contextlib.closing(sqlite3.connect(file)) as index:
        index.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE about (stamp); "
            f"CREATE TABLE members (folder, {_COLUMNS});"
        )
        rows = ((posixpath.dirname(member.name), *member) for member in _with_folders(members))
        index.executemany(f"INSERT INTO members VALUES (?{', ?' * len(Member._fields)})", rows)
        index.execute("INSERT INTO about VALUES (?)", [stamp])
        index.executescript(
            "CREATE INDEX by_name ON members (name); CREATE INDEX by_folder ON members (folder);"
        )


def _with_folders(members: Iterable[Member]) -> Iterator[Member]:
    """Gives each member a plain relative name, and adds the folders that the names imply."""
    folders = {""}
    for member in members:
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if ".." in parts or (member.name and not parts) or "\0" in member.name:
            fault = f"has the member {member.name!r}, whose name leads outside it. Pack it again"
            yield Member("", member.kind, fault=fault)
            continue
        for folder in {"/".join(parts[:depth]) for depth in range(len(parts))} - folders:
            folders.add(folder)
            yield Member(folder, FOLDER)
        yield member._replace(name="/".join(parts))
