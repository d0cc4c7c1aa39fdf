"""Matches the names of columns to roles, and fills path templates."""

import re
import string
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.tabular import cells

FILE_COLUMNS = (
    "path", "videopath", "filepath", "clippath", "mediapath", "relpath", "filename", "videofile",
    "videofilename", "file", "video", "videos", "imagepath", "framedir", "image",
)  # fmt: skip
ID_COLUMNS = ("videoname", "clipname", "clipid", "videoid", "clip", "id")
USUAL: dict[str, tuple[str, ...]] = {
    "path": (*FILE_COLUMNS, "videourl", "url", "contenturl", "uri", *ID_COLUMNS),
    "caption": (
        "caption", "captions", "text", "prompt", "cap", "sentence", "description", "txt",
        "prompts", "videocaption",
    ),
    "label": ("label", "labels", "class", "classname", "category", "action", "labelid", "classid"),
    "start": ("start", "starttime", "timestart", "startsec", "startseconds", "starts", "begin"),
    "end": ("end", "endtime", "timeend", "endsec", "endseconds", "ends", "stop"),
    "split": ("split", "subset"),
}  # fmt: skip
"""Each role's usual names, best first, as `key` spells them."""

_NOISE = re.compile(r"[(\[](?:s|secs?|seconds)[)\]]|[\W_]")


def key(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return _NOISE.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def find(name: str, columns: Iterable[str]) -> str | None:
    """Finds the column called `name`, ignoring case, spacing and punctuation."""
    columns, wanted = list(columns), key(name)
    return name if name in columns else next((c for c in columns if key(c) == wanted), None)


def named_in(choice: str) -> list[str]:
    """The columns that a column name or a template refers to."""
    if "{" not in choice:
        return [choice] if choice else []
    try:
        return [name for _, name, _, _ in string.Formatter().parse(choice) if name is not None]
    except ValueError as error:
        raise UsageError(
            f"{choice!r} is no template: {error}. Write it like {{page_dir}}/{{videoid}}.mp4."
        ) from None


class Template:
    """Text such as `{youtube_id}_{time_start:06d}.mp4`, filled from a row."""

    def __init__(self, template: str, columns: Iterable[str]) -> None:
        self._parts = [
            (literal, name and (find(name, columns) or name), spec)
            for literal, name, spec, _ in string.Formatter().parse(template)
        ]

    def fill(self, row: Mapping[str, Any]) -> str:
        filled = ""
        for literal, column, spec in self._parts:
            filled += literal
            if column is None:
                continue
            value = cells.text(row.get(column), "path")
            if value is None:
                raise BadInput("no_path", f"The path needs {column}, which is empty. Fill it in.")
            filled += _formatted(value, column, spec) if spec else value
        return filled


def _formatted(value: str, column: str, spec: str) -> str:
    try:
        if spec.endswith("d"):
            return format(cells.count(value, column), spec)
        return format(float(value) if spec.endswith("f") else value, spec)
    except (ValueError, TypeError):
        raise BadInput(
            "bad_row", f"{column} is {value!r:.60}, which does not fit {{{column}:{spec}}}."
        ) from None
