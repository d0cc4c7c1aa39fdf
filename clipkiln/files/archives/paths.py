"""Tells archives and their members from other paths by name, without touching a file."""

import re
from collections.abc import Iterator

from clipkiln.files.urls import is_web, split_query

_ARCHIVE = re.compile(r"\.(?:tar|zip|parquet)(?=/|$)", re.IGNORECASE)


def is_archive_name(path: str) -> bool:
    """Whether `path` is named like a tar or a zip. Parquet files are tables first."""
    return split_query(path)[0].rstrip("/").lower().endswith((".tar", ".zip"))


def possible_splits(path: str) -> Iterator[tuple[str, str]]:
    """Yields each way to read `path` as an archive and a name in it, which may be empty."""
    if not _ARCHIVE.search(path.partition("?")[0] if "?" in path and is_web(path) else path):
        return
    bare, query = split_query(path)
    for match in _ARCHIVE.finditer(bare):
        name = bare[match.end() :].strip("/")
        yield bare[: match.end()] + query, name.replace("%23", "#") if is_web(path) else name
