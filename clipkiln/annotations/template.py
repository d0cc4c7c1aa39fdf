"""`text.template`, which makes each caption from any columns of the table of clips."""

import string
from collections.abc import Mapping
from typing import Any

from clipkiln.errors import UsageError
from clipkiln.records import Record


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
        self.columns = {name for _, name in self._parts if name}

    def fill(self, record: Record, caption: str | None, row: Mapping[str, Any]) -> str:
        """Fills in the record's cells as written, and else `row`'s values.

        An empty value at either end takes its comma with it.
        """
        labels = ", ".join(map(str, record.labels))
        own = {"caption": caption, "label": labels, "labels": labels, "source": record.source}
        values, pieces = record.extra | own, []
        for before, name in self._parts:
            value = values.get(name, row.get(name.lower())) if name else None
            pieces += [before, "" if value is None else str(value)]
        return "".join(pieces).strip(" ,")
