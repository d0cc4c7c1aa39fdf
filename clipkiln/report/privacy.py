"""Takes the builder's folders and the secrets of URLs out of the report's text."""

import re
from collections.abc import Iterator
from typing import Any

from clipkiln import files
from clipkiln.files import listing
from clipkiln.files.urls import public_text, split_query
from clipkiln.store.index import Version

_LOCATION = re.compile(r"/|~/|[A-Za-z]:[\\/]|\\\\|[A-Za-z][A-Za-z0-9+]+://")
_FOLDERS = re.compile(r"""(?<![^\s"'(=\[])(?:file://|~)?/(?:[^\s/]+/)+""")


class Redactor:
    def __init__(self, root: str, version: Version) -> None:
        named = [root, *_locations(version.config)]
        folders = {_folder(path) for path in named} | {path.rstrip("/") for path in named}
        folders |= {listing.glob_base(path) for path in named if listing.is_glob(path)}
        ordered = sorted(filter(None, folders), key=len, reverse=True)
        self._known = re.compile("|".join(rf"(?<![\w/]){re.escape(each)}/" for each in ordered))

    def source(self, source: str) -> str:
        """Shortens a path to its part below the input, or else to its name."""
        short = self._known.sub("", public_text(source.removeprefix("file://")))
        return _name(short) if _LOCATION.match(short) and not files.is_url(short) else short

    def message(self, text: str, source: str) -> str:
        text = text.replace(source, self.source(source)) if source else text
        return _FOLDERS.sub("", self._known.sub("", public_text(text)))

    def settings(self, value: Any) -> Any:
        """Leaves only the last name of each path and URL."""
        if isinstance(value, dict):
            return {key: self.settings(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.settings(inner) for inner in value]
        if not isinstance(value, str):
            return value
        return _name(value) if _LOCATION.match(value) else self.message(value, "")


def _locations(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _locations(inner)
    elif isinstance(value, str) and _LOCATION.match(value):
        yield split_query(files.redact(value))[0]


def _folder(path: str) -> str:
    return path.rstrip("/").rpartition("/")[0]


def _name(path: str) -> str:
    return re.split(r"[\\/]", split_query(files.redact(path))[0].rstrip("\\/"))[-1]
