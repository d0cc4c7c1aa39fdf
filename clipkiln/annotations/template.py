"""`text.template` and `text.variants`, which make captions from the table of clips."""

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.records import Record

# The clause that brings in the transcript, back to the caption, a comma or the sentence's start.
_SPOKEN = re.compile(
    r"""(?:(?<=,)())?(?:[^.!?,;{}]|\{(?!caption\}|transcript\})[^{}]+\})*"""
    r""",? ?["'“‘]?(?<!\{)\{transcript\}[.]?["'”’]?[.]?(?(1),?)"""
)


class Template:
    """Text with names in braces. Unlike `str.format`, it reaches no attribute of a value."""

    def __init__(self, text: str, variants: Sequence[str] = (), key: str = "template") -> None:
        """`variants` are the templates of a sample's other captions. Errors name `text.KEY`."""
        self.text, self._parts = text, _parsed(text, key)
        self._variants = [Template(variant, key="variants") for variant in variants]
        silent = _SPOKEN.sub("", text) if "{transcript}" in text else text
        self._silent_parts = _parsed(silent, key)
        self.columns = {name for _, name in self._parts if name}
        self.columns.update(*(variant.columns for variant in self._variants))

    def fill(self, record: Record, caption: str | None, row: Mapping[str, Any]) -> str:
        """Fills in the record's cells as written, and else `row`'s values.

        An empty value at either end takes its comma with it, and an empty transcript its clause.
        """
        labels = ", ".join(map(str, record.labels))
        own = {"caption": caption, "label": labels, "labels": labels, "source": record.source}
        values, pieces = record.extra | own, []
        speaks = values.get("transcript", row.get("transcript"))
        for before, name in self._parts if speaks else self._silent_parts:
            value = values.get(name, row.get(name.lower())) if name else None
            pieces += [before, "" if value is None else str(value)]
        return "".join(pieces).strip(" ,")

    def variants(self, record: Record, caption: str | None, row: Mapping[str, Any]) -> list[str]:
        """Returns the sample's other captions. One that comes out empty repeats the first.

        The manifest's other captions count only while its first one has not been replaced.
        """
        listed = record.variants if caption == record.caption else ()
        texts = [self.fill(record, other, row) for other in listed]
        texts += [variant.fill(record, caption, row) for variant in self._variants]
        return [text or self.fill(record, caption, row) for text in texts]


def _parsed(text: str, key: str) -> list[tuple[str, str | None]]:
    """Returns each name in braces, after the text that comes before it."""
    try:
        parsed = list(string.Formatter().parse(text))
        if any(name == "" or spec or conversion for _, name, spec, conversion in parsed):
            raise ValueError("each pair of braces must hold one name")
    except ValueError as error:
        raise UsageError(
            f"text.{key}={text} is not valid: {error}. Write it like 'ohwx, {{caption}}', "
            "and a brace of your own twice."
        ) from None
    return [(before, name) for before, name, _, _ in parsed]
