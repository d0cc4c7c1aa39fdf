"""Finds the file that a manifest means."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.files.companions import SubtitleFinder
from clipkiln.manifests.media import IMAGE_SUFFIXES, SOURCE_SUFFIXES, is_hidden, suffix
from clipkiln.records import Record

MAX_LISTED = 1_500_000
"""At most this many names are cached; later folders are checked file by file."""

_FOLDERS_TRIED = 40
_PLAIN = re.compile(r"(?:[\w-][\w. -]*+/)*+[\w-][\w. -]*+", re.ASCII)
"""A relative path that joining to a folder would not change."""
_ANY_CASE = frozenset(SOURCE_SUFFIXES | {each.upper() for each in SOURCE_SUFFIXES})


@dataclass(frozen=True, slots=True)
class _Listing:
    names: frozenset[str]
    suffixes: frozenset[str]


_EMPTY = _Listing(frozenset(), frozenset())


class Locator:
    """Finds files on disk. A path that matches none is returned as written, and fails later."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}
        self._listed = 0
        self.subtitles = SubtitleFinder()

    def path(self, root: str, source: str) -> str:
        """Resolves `source` against `root`, without touching the disk if it is plain ASCII."""
        if "\0" in source:
            raise BadInput("bad_path", "The path holds a NUL character. Remove it.")
        if _PLAIN.fullmatch(source) and root[0] == "/" != root[-1]:
            return f"{root}/{source}"
        if files.is_url(source):
            return source
        if "\\" in source and not self.has(files.join(root, source)):
            source = source.replace("\\", "/")
        if source.startswith("~/"):
            source = files.absolute(source)
        path = files.join(root, source)
        return path if source.isascii() else self.spelling(path) or path

    def search(
        self, root: str, names: Iterable[str], folders: Iterable[str] = ("",), usual: str = ""
    ) -> str:
        """Finds the first of `names` that exists in `folders`, adding a media extension if needed.

        `usual` is the extension that wins where a name has several.
        """
        names, fallback = list(names), ""
        for folder in folders:
            for name in names:
                if files.is_url(name):
                    return name + usual
                stem = self.path(files.join(root, folder) if folder else root, name)
                if found := self._complete(stem, usual):
                    return found
                fallback = fallback or stem + usual
        return fallback

    def names(self, folder: str) -> frozenset[str]:
        return (self._listing(folder) or _EMPTY).names

    def has(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        listing = self._listing(folder)
        return files.exists(path) if listing is None else name in listing.names

    def _complete(self, stem: str, usual: str) -> str | None:
        listing = self._listing(stem.rpartition("/")[0])
        if listing is _EMPTY and stem.isascii():
            return None
        if found := self.spelling(stem + usual):
            return found
        suffixes = _ANY_CASE if listing is None or listing is _EMPTY else listing.suffixes
        matches = sorted(filter(None, (self.spelling(stem + each) for each in suffixes)))
        # A picture of the same name is the video's thumbnail.
        matches = [each for each in matches if suffix(each) not in IMAGE_SUFFIXES] or matches
        if len(matches) > 1:
            names = " or ".join(map(files.name, matches))
            raise BadInput(
                "ambiguous_path",
                f"{files.name(stem)} could be {names}. Give the extension in columns.path.",
            )
        return matches[0] if matches else self.spelling(stem) if usual else None

    def spelling(self, path: str) -> str | None:
        """Returns the existing file that `path` names, whether accents are composed or not."""
        if self.has(path):
            return path
        if path.isascii():
            return None
        folder, _, name = path.rpartition("/")
        if not folder.isascii():
            folder = self.spelling(folder) or folder
        for each in (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))):
            if self.has(f"{folder}/{each}"):
                return f"{folder}/{each}"
        return None

    def _listing(self, folder: str) -> _Listing | None:
        listing = self._listings.get(folder)
        if listing is None and self._listed < MAX_LISTED:
            try:
                _, folders, names = next(iter(files.walk(folder or "/")), ("", [], []))
            except (OSError, ValueError):  # Also a name that this system cannot spell.
                folders, names = [], []
            endings = {name[name.rfind(".") :] for name in names}
            suffixes = frozenset(each for each in endings if each.lower() in SOURCE_SUFFIXES)
            listing = _Listing(frozenset(folders + names), suffixes) if folders or names else _EMPTY
            self._listings[folder] = listing
            self._listed += len(listing.names) + 2
        return listing


def find_root(manifest: str, records: list[Record]) -> str | None:
    """If none of `records` exists, looks near the manifest for a folder that has most of them."""
    paths = [manifest, *(record.path for record in records)]
    if not records or any(map(files.is_url, paths)) or any(map(files.exists, paths[1:])):
        return None
    locator, own = Locator(), files.parent(manifest)
    for folder in chain(_nearby(own), _nearby(files.parent(own))):
        with suppress(BadInput):
            found = [one for one in records if locator.has(locator.search(folder, [one.source]))]
            if len(found) > len(records) / 2:
                return folder
    return None


def _nearby(top: str) -> Iterator[str]:
    """Yields `top` and the folders up to three levels below it, nearest first."""
    queue = [(top, 0)]
    for folder, depth in islice(queue, _FOLDERS_TRIED):
        yield folder
        names = next(files.walk(folder), ("", [], []))[1] if depth < 3 else []
        queue += [(files.join(folder, n), depth + 1) for n in sorted(names) if not is_hidden(n)]
