"""Finds the sources that a person means by a name or a path, however it is spelled."""

import functools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from clipkiln import files
from clipkiln.manifests.media import SOURCE_SUFFIX_PATTERN

_SUFFIX = re.compile(f"{SOURCE_SUFFIX_PATTERN}$")
_IS_ROOTED = re.compile(r"/|\.\./|\w+:/")


def source_spelling(source: str) -> str:
    """Makes the ways of writing one path equal: its accents, its slashes and a leading `./`."""
    return posixpath.normpath(unicodedata.normalize("NFC", files.redact(source)).replace("\\", "/"))


def find_sources(
    names: Iterable[str], sources: Iterable[tuple[str, str]], folder: str, links: bool = False
) -> dict[str, set[str]]:
    """Returns the sources that each name stands for. `sources` come with their full paths.

    A name stands for the source that is called so. If there is none, it stands for the same file,
    with a relative name starting at `folder`, or else for the sources whose paths end in it.
    With `links`, every source that is the same file counts, whatever it is called.
    """
    real_folder = functools.cache(os.path.realpath)
    spellings = {name: source_spelling(name) for name in names}
    paths = (name for name, spelled in spellings.items() if "/" in spelled or _SUFFIX.search(name))
    real = {name: _real_path(name, folder, real_folder) for name in paths}
    stems = {_stem(path) for path in (*spellings.values(), *real.values())}
    depths = {spelled.count("/") + 1 for spelled in spellings.values()}
    called, same, ending = defaultdict(list), defaultdict(list), defaultdict(list)
    for source, path in sources:
        if _stem(path) in stems or _stem(source) in stems or (links and os.path.islink(path)):
            called[source_spelling(source)].append(source)
            if real:
                same[_real_path(path, folder, real_folder)].append(source)
            parts = source_spelling(path).split("/")
            for tail in {"/".join(parts[-depth:]) for depth in depths}:
                for key in {_SUFFIX.sub("", tail), tail.casefold()}:
                    ending[key].append(source)

    found = {}
    for name, spelled in spellings.items():
        own = set(called.get(spelled, ()))
        if name in real and (links or not own):
            own.update(same.get(real[name], ()))
        if not _SUFFIX.search(spelled):
            own.update(ending.get(spelled, ()))
        own = own or set(ending.get(spelled.casefold(), ()))
        if not own and _IS_ROOTED.match(spelled) and not os.path.exists(real[name]):
            # The name was written on another machine, or before the footage was moved.
            parts = spelled.split("/")
            tails = ("/".join(parts[first:]) for first in range(len(parts)))
            own = set(next(filter(None, map(called.get, tails)), ()))
        found[name] = own
    return found


def _stem(path: str) -> str:
    name = files.name(path) if "://" in path else path.replace("\\", "/").rstrip("/")
    return _SUFFIX.sub("", unicodedata.normalize("NFC", name.rpartition("/")[2])).casefold()


def _real_path(name: str, folder: str, real_folder: Callable[[str], str]) -> str:
    is_absolute = name.startswith(("~", "file:///"))
    path = files.absolute(name) if is_absolute else files.join(folder, name.replace("\\", "/"))
    if files.is_url(path) or "\0" in path:
        return source_spelling(path)
    if os.path.islink(path):
        return source_spelling(os.path.realpath(path))
    parent, last = os.path.split(path)
    return source_spelling(os.path.join(real_folder(parent), last))
