"""Makes paths and URLs fit to be passed on: no secret, and no folder above the input."""

import functools
import os
import re
from dataclasses import replace

from clipkiln.files import paths, urls
from clipkiln.records import Record, Rejection
from clipkiln.util.hashing import fingerprint
from clipkiln.util.walking import map_texts

URL_HASH = re.compile(r"#[0-9a-f]{8}$")
"""Ends a source that has lost parameters which may be all that tells it from another."""
_ABSOLUTE = ("/", "~/", "file:///")


@functools.lru_cache(maxsize=4096)
def public_folder(folder: str, top: str) -> str:
    """Returns what stands for an absolute folder before a file's name, given the input's `top`.

    That is its path from `top` if it lies there, or else a hash that keeps namesakes apart.
    """
    relative = folder if urls.is_url(top) else os.path.relpath(folder, top)
    if relative.partition("/")[0] in ("", ".."):
        return f"{fingerprint(ascii(relative))[:8]}/"
    return "" if relative == "." else f"{relative}/"


def public_path(path: str, top: str) -> str:
    """Shortens an absolute path, and returns a relative one as it is."""
    if not path.startswith(_ABSOLUTE) or "\0" in path:
        return path
    folder, name = os.path.split(paths.absolute(path))
    return public_folder(folder, top) + name


def fit_to_share(entry: Record | Rejection, top: str) -> Record | Rejection:
    """Cleans everything but `path` and `files`, which are never stored."""
    source = public_path(entry.source, top)
    if isinstance(entry, Rejection):
        return replace(
            entry, source=urls.public_text(source), message=urls.public_text(entry.message)
        )
    if urls.is_url(source) or ("?" in source and urls.is_web(entry.path)):
        root = "" if urls.is_url(source) else "https://root/"
        source, lost = urls.public(root + source)
        source = source.removeprefix(root) + (f"#{lost}" if lost else "")
    caption = entry.caption and urls.public_text(entry.caption)
    extra = map_texts(lambda text: _public(text, top), entry.extra)
    return replace(entry, source=source, caption=caption, extra=extra)


def _public(value: str, top: str) -> str:
    # Ids such as /m/0bt9lr are no paths.
    first, _, rest = value[1:].partition("/")
    is_path = value.startswith(_ABSOLUTE) and rest and "\n" not in value and _is_root(first)
    return (
        public_path(value, top) if is_path or value[:8] == "file:///" else urls.public_text(value)
    )


@functools.lru_cache(maxsize=256)
def _is_root(name: str) -> bool:
    return name in ("Users", "home", "Volumes") or os.path.isdir(f"/{name}")
