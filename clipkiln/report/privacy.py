"""Takes the builder's folders and the secrets of URLs out of the report's text."""

import os
import re
from collections.abc import Mapping
from typing import Any

from clipkiln import files
from clipkiln.files.urls import public_text, split_query
from clipkiln.util.walking import map_texts

_LOCATION = re.compile(r"/|~/|[A-Za-z]:[\\/]|\\\\|[A-Za-z][A-Za-z0-9+]+://")
# A folder's name may hold spaces, so this would rather take a few words too many.
_FOLDERS = re.compile(r"""(?<![^\s"'(=\[])(?:file://|~)?/(?:[^\s/](?:[^\n/]*[^\s/:])?/)+""")


class Redactor:
    def __init__(self, config: Mapping[str, Any]) -> None:
        given = config["input"] if isinstance(config["input"], list) else [config["input"]]
        inputs = (
            split_query(files.redact(path))[0] for path in filter(None, [config["root"], *given])
        )
        folders = sorted(map(_top, inputs), key=len, reverse=True)
        starts = "|".join(re.escape(folder) for folder in folders if folder)
        self._known = re.compile(rf"(?<![\w/])(?:{starts})/" if starts else "$^")

    def source(self, source: str) -> str:
        """Shortens a path to its part below the input, or else to its name."""
        short = self._known.sub("", public_text(source.removeprefix("file://")))
        return _name(short) if _LOCATION.match(short) and not files.is_url(short) else short

    def message(self, text: str, source: str) -> str:
        text = text.replace(source, self.source(source)) if source else text
        return _FOLDERS.sub("", self._known.sub("", public_text(text)))

    def settings(self, value: Any) -> Any:
        """Leaves only the last name of each path and URL."""
        return map_texts(self._setting, value)

    def _setting(self, value: str) -> str:
        return _name(value) if _LOCATION.match(value) else self.message(value, "")


def _top(path: str) -> str:
    """Returns the folder from which an input's sources are named."""
    if not files.is_url(path) and os.path.isdir(path):
        return path.rstrip("/")
    return re.split(r"[*?\[]", path)[0].rpartition("/")[0]


def _name(path: str) -> str:
    return re.split(r"[\\/]", split_query(files.redact(path))[0].rstrip("\\/"))[-1]
