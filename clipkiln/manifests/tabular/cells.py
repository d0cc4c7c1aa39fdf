"""Reads a cell as text, captions, labels, a count or a JSON value."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from clipkiln.errors import BadInput
from clipkiln.manifests.text import MAX_CELL

MAX_DEPTH = 64
MISSING = frozenset({"", "-", "na", "n/a", "nan", "none", "null"})
TOTALS = frozenset({"Total", "TOTAL", "Total:", "Totals", "Grand Total", "Sum"})

_WHOLE = re.compile(r"(-1|0|[1-9][0-9]{0,17})(?:[.,]0{1,2})?")
_COUNT = re.compile(r"\+?([0-9]{1,18})(?:[.,]0{1,2})?")
_EXPONENT = re.compile(r"[0-9]+(\.[0-9]+)?[eE]\+?[0-9]{1,2}")
_LIST = re.compile(r"""\[\s*(?:[-\['"0-9].*)?\]""", re.DOTALL)
_STRING = re.compile(r"""('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")(\s+(?=['"]))?""")
_ZERO = re.compile(r"(?i)|false|none|nan|0(\.0*)?(e\+0+)?")
_ONE = re.compile(r"(?i)true|1(\.0*)?(e\+0+)?")
_SHEET_ERRORS = frozenset({"#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"})


def too_long() -> BadInput:
    return BadInput("cell_too_long", f"A cell is longer than {MAX_CELL:,} characters. Shorten it.")


def too_deep() -> BadInput:
    return BadInput("bad_row", f"The entry is nested more than {MAX_DEPTH} deep. Flatten it.")


def plain(value: Any, depth: int = 0) -> Any:
    """Converts a value from any table library to the types that JSON has."""
    if isinstance(value, str):
        if len(value) > MAX_CELL:
            raise too_long()
        return value
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if depth >= MAX_DEPTH:
        raise too_deep()
    if isinstance(value, dict):
        return {str(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, BadInput):
        raise value
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        try:
            return plain(value.decode())
        except UnicodeDecodeError:
            return plain(value.hex())
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def text(value: Any, role: str) -> str | None:
    """Returns the text of a cell without padding, or None for an empty cell."""
    if isinstance(value, str):
        value = value.strip()
        if value in _SHEET_ERRORS:
            raise BadInput("bad_row", f"The {role} is the spreadsheet error {value}. Retype it.")
        return value or None
    if isinstance(value, list | dict):
        raise BadInput("bad_row", f"The {role} is {value!r:.60}, not text. Write it as text.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)


def as_list(value: Any) -> list[Any] | None:
    """Returns the list in a cell, also one saved as JSON or Python text; None for other cells."""
    if isinstance(value, str) and value.startswith("[") and _LIST.fullmatch(value):
        value = nested(value)
    return value if isinstance(value, list) else None


def nested(value: Any) -> Any:
    """Decodes a list or an object that was saved as text, and returns other values as they are."""
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    try:
        decoded = json.loads(value)
    except (ValueError, RecursionError):
        decoded = _literal(value)
    with suppress(BadInput):  # What is nested too deep stays text.
        return plain(decoded) if isinstance(decoded, list | dict) else value
    return value


def unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 2 and cell[0] == cell[-1] == '"' else cell


def _literal(value: str) -> Any:
    # NumPy prints lists without commas, and Python would glue their items together.
    value = _STRING.sub(lambda match: match[1] + ("," if match[2] else ""), value)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def captions(value: Any) -> list[str]:
    items = as_list(value)
    if items is None or (isinstance(value, str) and not all(isinstance(i, str) for i in items)):
        caption = text(value, "caption")
        return [caption] if caption else []
    return [caption for item in items if (caption := text(item, "caption"))]


def class_name(name: str) -> str:
    """Normalises accents and no-break spaces, so that names that look the same are equal."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def labels(value: Any) -> tuple[str | int, ...]:
    """Reads the labels in a cell. Whole numbers are ids, -1 is no label, and `007` is a name."""
    is_short = type(value) is str and len(value) < 200
    return _recent_labels(value) if is_short else _labels(value)


def _labels(value: Any) -> tuple[str | int, ...]:
    items = as_list(value)
    found: list[str | int] = []
    for item in [value] if items is None else items:
        if label := text(item, "label"):
            whole = _WHOLE.fullmatch(label)
            found.append(int(whole[1]) if whole else class_name(label))
    return tuple(label for label in found if label != -1)


_recent_labels = lru_cache(4096)(_labels)


def flags(value: Any) -> list[int] | None:
    """Reads a list of zeros and ones, also as NumPy prints it; returns None for anything else."""
    items = re.findall(r"[^][(),\s]+", value) if isinstance(value, str) else value
    written = [unicodedata.normalize("NFKC", str(i)) for i in items] if type(items) is list else "?"
    if all(_ZERO.fullmatch(item) or _ONE.fullmatch(item) for item in written):
        return [1 if _ONE.fullmatch(item) else 0 for item in written]
    return None


def count(value: Any, role: str) -> int | None:
    written = text(value, role)
    if written is None or written.lower() in MISSING:
        return None
    digits = unicodedata.normalize("NFKC", written)
    if _EXPONENT.fullmatch(digits):
        digits = format(Decimal(digits).normalize(), "f")
    if not (whole := _COUNT.fullmatch(digits)):
        raise BadInput("bad_row", f"The {role} is {written!r:.60}. Write a whole number, from 0.")
    return int(whole[1])
