"""Users' files, on disk or at a URL, behind one set of functions. Nothing here writes."""

import glob as globbing
import os
import posixpath
import re
from collections.abc import Iterator
from typing import BinaryIO

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")


def is_url(path: str) -> bool:
    return "://" in path and _URL.match(path) is not None


def absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def join(folder: str, path: str) -> str:
    """`path` as seen from `folder`."""
    if is_url(path):
        return path
    if is_url(folder) and not os.path.isabs(path):
        scheme, rest = folder.split("://", 1)
        return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}"
    return os.path.normpath(os.path.join(folder, path))


def parent(path: str) -> str:
    return posixpath.dirname(redact(path)) if is_url(path) else os.path.dirname(path)


def name(path: str) -> str:
    return posixpath.basename(redact(path).replace("\\", "/").rstrip("/"))


def redact(text: str) -> str:
    """`text` with the user, password and query string cut from each URL in it."""
    if "://" not in text:
        return text
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def open_binary(path: str) -> BinaryIO:
    """A seekable stream."""
    return open(path, "rb")


def exists(path: str) -> bool:
    return os.path.exists(path)


def is_dir(path: str) -> bool:
    return os.path.isdir(path)


def walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk` from the top, following links; emptying the list of subfolders prunes it."""
    yield from os.walk(folder, followlinks=True)


def glob(pattern: str) -> list[str]:
    return globbing.glob(pattern, recursive=True)
