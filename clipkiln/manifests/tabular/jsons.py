"""Streams JSON and JSON Lines entry by entry, with the line that each starts on."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.tabular import cells, grid
from clipkiln.manifests.text import MAX_LINE, open_text

_SPACE = re.compile(r"(?:[\s\ufeff\x1a]+|(?://|#|```)[^\n]*)*+")
_CHUNK = 1 << 16


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if value is not found[key] and value != found[key]:
                found[key] = BadInput("bad_row", f"The key {key!r} has two values. Remove one.")
    return found


# The standard decoder takes the NaN that Python and pandas write, and streaming ones do not.
_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


class _Cursor:
    """Steps through the outer arrays and objects, and decodes what is in them whole."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self._stream, self._name = stream, name
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """Returns the next character that is not a space, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            end = space.end() if space else self._at
            if end < len(self._text) - 2 or not self._read():
                self._move(end)
                return self._text[self._at : self._at + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if near_end and self._read():
                    continue
                self._move(error.pos)
                raise self.error(error.msg.removesuffix(" at").lower()) from None
            except RecursionError:
                raise self.error(f"nested more than {cells.MAX_DEPTH} deep") from None
            except ValueError:
                raise self.error("a number has thousands of digits") from None
            # A number at the end of the buffer may go on.
            if end < len(self._text) - 16 or not self._read():
                self._move(end)
                return value

    def steps(self) -> Iterator[str | None]:
        """Stops before each value of an object or an array, which the caller must consume."""
        closer = "}" if self.peek() == "{" else "]"
        self._at += 1
        while self.peek() != closer:
            key = None
            if closer == "}":
                key = self.value()
                if not isinstance(key, str) or self.peek() != ":":
                    raise self.error("expecting a key and a colon")
                self._at += 1
                self.peek()
            yield key
            if self.peek() == ",":
                self._at += 1
            elif self.peek() != closer:
                raise self.error(f"expecting a comma or {closer}")
        self._at += 1

    def error(self, cause: str) -> ClipkilnError:
        return ClipkilnError(
            f"{self._name}:{self.line}: the JSON is damaged or cut short ({cause}). "
            "Repair it, or fetch the file again."
        )

    def _move(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_LINE:
            raise self.error(f"one entry is longer than {MAX_LINE:,} characters")
        more = self._stream.read(max(_CHUNK, held))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def entries(manifest: Manifest, *under: str) -> Iterator[tuple[int, Any, Any]]:
    """Yields (line, key, value) for each entry of the document, or of the part under those keys."""
    with open_text(manifest.path, manifest.encoding) as stream:
        cursor = _Cursor(stream, manifest.name)
        if cursor.peek() not in ("[", "{"):
            raise cursor.error("expecting [ or {")
        yield from _entries(cursor, under)
        if cursor.peek():
            raise cursor.error("more text follows the end; for JSON Lines, set format=jsonl")


def _entries(cursor: _Cursor, under: tuple[str, ...]) -> Iterator[tuple[int, Any, Any]]:
    for key in cursor.steps():
        if not under:
            yield cursor.line, key, cursor.value()
        elif key == under[0] and cursor.peek() in ("[", "{"):
            yield from _entries(cursor, under[1:])
        else:
            _first_items(cursor)


@dataclass(frozen=True)
class Outline:
    """An outline holds enough of a JSON document to tell its format."""

    kind: str
    """`lines`, `array` or `object`."""
    members: dict[str, Any]
    """An object's first members, each cut to its first items."""


def outline(manifest: Manifest) -> Outline | None:
    """Reads the start of a JSON file; returns None for a file of any other kind."""
    if not manifest.is_text or manifest.suffix in (".csv", ".tsv"):
        return None
    with open_text(manifest.path, manifest.encoding) as stream:
        start = _SPACE.sub("", stream.read(4096))
        if manifest.suffix in (".jsonl", ".ndjson") and not start.startswith("[{"):
            return Outline("lines", {})
        if manifest.suffix != ".json" and not start.startswith(('{"', "[{")):
            return None
        if start.startswith("["):
            return Outline("array", {})
        stream.seek(0)
        cursor = _Cursor(stream, manifest.name)
        if cursor.peek() != "{":
            raise cursor.error("expecting [ or {")
        members: dict[str, Any] = {}
        for key in cursor.steps():
            members[str(key)] = _first_items(cursor)
            if len(members) == grid.SAMPLE_ROWS:
                return Outline("object", members)
        return Outline("lines", {}) if cursor.peek() == "{" else Outline("object", members)


def _first_items(cursor: _Cursor) -> Any:
    opener = cursor.peek()
    if opener not in ("[", "{"):
        return cursor.value()
    pairs = ((key, cursor.value()) for key in cursor.steps())
    first = [pair for position, pair in enumerate(pairs) if position < 20]
    return dict(first) if opener == "{" else [value for _, value in first]


def as_row(value: Any) -> grid.Row | BadInput:
    if not isinstance(value, dict):
        return BadInput("bad_row", 'The entry is not an object. Write it as {"path": ...}.')
    try:
        row: grid.Row = cells.plain(value)
    except BadInput as error:
        return error
    return row


def line_rows(manifest: Manifest) -> grid.Rows:
    for number, line in manifest.lines():
        line = line.strip().removesuffix(",")
        if not line or line in "[]" or line.startswith(("#", "//", "```")):
            continue
        try:
            yield number, as_row(_DECODER.decode(line))
        except RecursionError:
            yield number, cells.too_deep()
        except ValueError as error:
            cause = re.sub(r":? line \d+ (column \d+).*", r" \1", str(error))
            yield number, BadInput("bad_row", f"The line is not JSON ({cause:.80}). Repair it.")
