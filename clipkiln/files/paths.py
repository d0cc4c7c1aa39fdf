"""Paths and URLs as text: joining them and taking them apart, without touching a file."""

import os
import posixpath
from urllib.parse import unquote

from clipkiln.files.urls import is_url, is_web, redact, split_query


def absolute(path: str) -> str:
    if path.startswith("file:///"):
        return os.path.normpath(unquote(path.removeprefix("file://")))
    return path if is_url(path) else os.path.abspath(os.path.expanduser(path))


def join(folder: str, path: str) -> str:
    """Resolves `path` against `folder`, keeping a web folder's query, which may be a signature."""
    if is_url(path):
        return path
    if not is_url(folder) or os.path.isabs(path):
        return os.path.normpath(os.path.join(folder, path))
    folder, query = split_query(folder)
    if is_web(folder):
        path, mark, own = path.replace("#", "%23").partition("?")
        query = mark + own + query.replace("?", "&", 1) if mark else query
    scheme, rest = folder.split("://", 1)
    return f"{scheme}://{posixpath.normpath(posixpath.join(rest, path))}{query}"


def parent(path: str) -> str:
    """Returns the containing folder. A URL keeps its password, so `redact` it before showing it."""
    if not is_url(path):
        return os.path.dirname(path)
    path = split_query(path)[0]
    return posixpath.dirname(path) if path.count("/") > 2 else path


def name(path: str) -> str:
    if is_web(path):
        path = unquote(split_query(redact(path))[0])
    return posixpath.basename(redact(path).replace("\\", "/").rstrip("/"))
