"""Expands globs and walks folders, passing over hidden files and clipkiln's own output."""

import os
import re
from collections.abc import Callable, Iterator

from clipkiln import files
from clipkiln.errors import UsageError

DATASET_MARK = ".clipkiln"
_OUR_MARKS = (DATASET_MARK, ".clipkiln-export")
_WILDCARD = re.compile(r"[*?\[]")
_BRACES = re.compile(r"\{[^{}]*(?:\.\.|,)[^{}]*\}")
_DIGITS = re.compile(r"([0-9]+)")
_MOST_EXPANDED = 1_000_000


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def natural(name: str) -> tuple[list[str | int], str]:
    """Returns a sort key that puts `2.jpg` before `10.jpg`."""
    parts = _DIGITS.split(name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _has_pattern(path: str) -> bool:
    return bool(_BRACES.search(path) or (_WILDCARD.search(path) and not files.is_web(path)))


def is_glob(path: str) -> bool:
    """Whether `path` has wildcards or braces, such as `{000..127}`, and is no file's own name."""
    return _has_pattern(path) and (files.is_web(path) or not files.exists(path))


def glob_base(pattern: str) -> str:
    """The longest leading part of `pattern` that is a folder."""
    base = files.parent(pattern)
    while is_glob(base):
        base = files.parent(base)
    return base


def matches(pattern: str) -> list[str]:
    """Lists the matches of a glob, except those that are hidden, ours, or in another match."""
    base = glob_base(pattern)
    found = {path.rstrip("/") for path in _expanded(base, pattern[len(base) :])}
    ignored: dict[str, bool] = {}

    def is_ignored(path: str) -> bool:
        if len(path) <= len(base) or files.is_web(path):
            return False
        if (folder := files.parent(path)) not in ignored:
            ignored[folder] = folder in found or is_ignored(folder)
        # Asking a store about each of a million videos would cost too much.
        may_be_folder = not files.is_url(path) or "." not in files.name(path)
        return (
            ignored[folder]
            or is_hidden(files.name(path))
            or (may_be_folder and not files.is_archive_name(path) and _is_ours(path))
        )

    return sorted((path for path in found if not is_ignored(path)), key=natural)


def _is_ours(path: str) -> bool:
    return files.is_dir(path) and any(files.exists(f"{path}/{mark}") for mark in _OUR_MARKS)


def _expanded(base: str, pattern: str) -> Iterator[str]:
    from braceexpand import braceexpand

    try:
        rests = braceexpand(pattern) if _BRACES.search(pattern) else [pattern]
    except ValueError:  # A name may have a brace of its own.
        rests = [pattern]
    for number, rest in enumerate(rests):
        if number == _MOST_EXPANDED:
            raise UsageError(f"{pattern} names over {_MOST_EXPANDED:,} files. Narrow its range.")
        if _WILDCARD.search(rest) and not files.is_web(base):
            yield from files.glob(_WILDCARD.sub(r"[\g<0>]", base) + rest)
        elif files.exists(base + rest):
            yield base + rest
        else:
            raise UsageError(f"The input {files.redact(base + rest)} does not exist. Check it.")


def subfolders(path: str) -> list[str]:
    _, names, _ = next(iter(files.walk(path)), ("", [], []))
    return sorted(name for name in names if not is_hidden(name))


def walk(top: str, note: Callable[[str], None]) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with its visible files, in natural order.

    Loops of links are skipped, and so are datasets and exports, unless one is `top` itself.
    """
    above: list[tuple[str, str]] = []
    for folder, folders, names in files.walk(top):
        while above and not folder.startswith(above[-1][0].rstrip("/") + "/"):
            above.pop()
        is_on_disk = not (files.is_url(folder) or files.inside(folder, or_top=True))
        real = os.path.realpath(folder) if is_on_disk else folder
        is_ours = folder != top and any(mark in names or mark in folders for mark in _OUR_MARKS)
        if is_ours or any(real == seen for _, seen in above):
            folders.clear()
            continue
        above.append((folder, real))
        folders[:] = sorted((name for name in folders if not is_hidden(name)), key=natural)
        for name in folders if is_on_disk else ():
            if not os.access(path := files.join(folder, name), os.R_OK | os.X_OK):
                note(f"{path} is skipped, as you have no permission to read it.")
        yield folder, sorted((name for name in names if not is_hidden(name)), key=natural)
