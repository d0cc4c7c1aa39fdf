"""Finds what belongs to a video without being named: its subtitles, or the archive it is in."""

import functools
import re
from collections import defaultdict

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.files import listing
from clipkiln.files.urls import split_query

_SUBTITLES = re.compile(r"(?i:(.+?)(\.[a-z]{2,3}(?:[-_][a-z0-9]{2,4})?)?\.(?:srt|vtt))")


class SubtitleFinder:
    """Finds `a.srt`, `a.mp4.vtt` or `a.en.srt` for `a.mp4`. It lists each folder once."""

    def __init__(self) -> None:
        self.in_folder = functools.lru_cache(maxsize=100_000)(_subtitles_by_stem)

    def beside(self, path: str) -> str | None:
        bare, query = split_query(path)
        folder, _, name = bare.rpartition("/")
        if not (found := self.in_folder(folder + query)):
            return None
        own = found.get(name) or found.get(name.rpartition(".")[0])
        return own and files.join(folder + query, own)


def _subtitles_by_stem(folder: str) -> dict[str, str]:
    """Prefers a file that names no language, then an English one, then the first."""
    try:
        names = next(iter(files.walk(folder)), ("", [], []))[2]
    except (OSError, ValueError):
        return {}
    likely = (name for name in names if name[-3:] in ("srt", "vtt", "SRT", "VTT"))
    found = [match for match in map(_SUBTITLES.fullmatch, likely) if match]
    found.sort(key=lambda match: (not (match[2] or "").startswith(".en"), match[0]), reverse=True)
    return {match[1]: match[0] for match in found} | {match[0][:-4]: match[0] for match in found}


class MemberFinder:
    """Finds a file by the end of its path in the tars and zips that lie in one folder."""

    def __init__(self, folder: str, suffixes: frozenset[str]) -> None:
        """Only members with one of these `suffixes` are found."""
        self._suffixes = tuple(suffixes)
        names = () if files.is_web(folder) else next(iter(files.walk(folder)), ("", [], []))[2]
        self.archives = [files.join(folder, n) for n in sorted(names) if files.is_archive_name(n)]

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for archive in self.archives:
            for folder, names in listing.walk(archive, lambda note: None):
                for name in (name for name in names if name.lower().endswith(self._suffixes)):
                    found[name.rpartition(".")[0]].append(f"{folder}/{name}")
        return found

    def find(self, source: str) -> str | None:
        """Returns the one member whose path ends in `source`, with or without an extension."""
        tail, name = "/" + source.replace("\\", "/").removeprefix("./"), files.name(source)
        named = [*self._by_stem.get(name, ()), *self._by_stem.get(name.rpartition(".")[0], ())]
        found = [p for p in named if p.endswith(tail) or p.rpartition(".")[0].endswith(tail)]
        if len(found) > 1:
            choices = " or ".join(map(files.redact, found[:2]))
            raise BadInput("ambiguous_path", f"{source} could be {choices}. Name its archive too.")
        return found[0] if found else None
