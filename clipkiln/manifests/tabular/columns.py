"""Finds columns by name, and computes values from a row with a template or a JMESPath query."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import jmespath
import jmespath.functions
from jmespath.exceptions import JMESPathError

from clipkiln.errors import BadInput, UsageError
from clipkiln.manifests.tabular import cells

Getter = Callable[[Mapping[str, Any]], Any]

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


class _Functions(jmespath.functions.Functions):  # type: ignore[misc]
    """JMESPath's functions, and `split(text, separator)`."""

    @jmespath.functions.signature({"types": []}, {"types": ["string"]})  # type: ignore[untyped-decorator]
    def _func_split(self, text: Any, separator: str) -> Any:
        return text.split(separator or None) if isinstance(text, str) else text


_QUERYING = jmespath.Options(custom_functions=_Functions())


@lru_cache(4096)
def key(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return _NOISE.sub("", unicodedata.normalize("NFKC", name).casefold()) or name


def find(name: str, columns: Iterable[str]) -> str | None:
    """Finds the column called `name`, ignoring case, spacing and punctuation."""
    columns, wanted = list(columns), key(name)
    return name if name in columns else next((c for c in columns if key(c) == wanted), None)


def usual(role: str, columns: Iterable[str]) -> list[str]:
    """Lists the columns that have a usual name for `role`, best first."""
    ranks = USUAL[role]
    return sorted((c for c in columns if key(c) in ranks), key=lambda c: ranks.index(key(c)))


def holds_files(column: str) -> bool:
    return key(column) in FILE_COLUMNS


def parts(template: str) -> list[tuple[str, str | None, str]]:
    """Splits a template into (text, name, format) triples. The last may have no name."""
    try:
        found = [part[:3] for part in string.Formatter().parse(template)]
    except ValueError as error:
        raise UsageError(
            f"{template!r} is no template: {error}. Write it like {{page_dir}}/{{videoid}}.mp4."
        ) from None
    if any(re.search(r"[1-9][0-9]{3}", spec or "") for _, _, spec in found):
        raise UsageError(f"{template!r} pads a value to over 999 characters. Lower the width.")
    return [(text, name, spec or "") for text, name, spec in found]


def named_in(choice: str) -> list[str]:
    """Lists the column names and queries that a `columns.*` setting refers to."""
    if "{" not in choice:
        return [choice] if choice else []
    return [name for _, name, _ in parts(choice) if name is not None]


def getter(choice: str, columns: Iterable[str]) -> Getter:
    """Returns a function that reads a template, a column or a JMESPath query from a row."""
    if "{" in choice:
        return _template(choice, list(columns))
    if column := find(choice, columns):
        return lambda row: row.get(column)
    try:
        query = jmespath.compile(choice)
    except (JMESPathError, RecursionError):
        return lambda row: None

    words = {one or quoted for quoted, one in re.findall(r'"([^"]*)"|(\w+)', choice)}

    def search(row: Mapping[str, Any]) -> Any:
        try:
            found = ((word, find(word, row)) for word in words)
            values = {word: cells.nested(row[name]) for word, name in found if name}
            return query.search(values, _QUERYING)
        except (JMESPathError, TypeError) as error:
            raise BadInput("bad_row", f"The row does not fit {choice}: {error!s:.200}.") from None

    return search


def _template(template: str, columns: list[str]) -> Getter:
    steps = [
        (text, name, getter(name or "", columns), spec) for text, name, spec in parts(template)
    ]

    def fill(row: Mapping[str, Any]) -> str:
        filled = ""
        for text, name, get, spec in steps:
            filled += text
            if name is None:
                continue
            if (value := cells.text(get(row), "path")) is None:
                raise BadInput("no_path", f"{template} needs {name}, which is empty. Fill it in.")
            filled += _formatted(value, name, spec) if spec else value
        return filled

    return fill


def _formatted(value: str, column: str, spec: str) -> str:
    try:
        if spec.endswith("d"):
            return format(cells.count(value, column), spec)
        return format(float(value) if spec.endswith("f") else value, spec)
    except (ValueError, TypeError):
        raise BadInput(
            "bad_row", f"{column} is {value!r:.60}, which does not fit {{{column}:{spec}}}."
        ) from None
