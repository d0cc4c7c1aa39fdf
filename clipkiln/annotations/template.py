"""`text.template`, which puts a trigger word or a manifest's columns around each caption."""

import string

from clipkiln.errors import UsageError
from clipkiln.records import Record

_OWN_NAMES = ("caption", "label", "source")


class Template:
    """Text with names in braces. Unlike `str.format`, it reaches no attribute of a value."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            parsed = list(string.Formatter().parse(text))
            if any(name == "" or spec or conversion for _, name, spec, conversion in parsed):
                raise ValueError("each pair of braces must hold one name")
        except ValueError as error:
            raise UsageError(
                f"text.template={text} is not valid: {error}. Write it like 'ohwx, {{caption}}', "
                "and a brace of your own twice."
            ) from None
        self._parts = [(before, name) for before, name, _, _ in parsed]

    @property
    def columns(self) -> set[str]:
        """The manifest columns that it needs."""
        return {name for _, name in self._parts if name and name not in _OWN_NAMES}

    def fill(self, record: Record, caption: str | None) -> str:
        """An empty value at either end takes its comma with it."""
        own = (caption, ", ".join(map(str, record.labels)), record.source)
        values = record.extra | dict(zip(_OWN_NAMES, own, strict=True))
        pieces = [(before, values.get(name) if name else None) for before, name in self._parts]
        filled = "".join(before + ("" if one is None else str(one)) for before, one in pieces)
        return filled.strip(" ,")
