"""Reads times as seconds, clock readings or ISO 8601 durations."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from clipkiln.errors import BadInput
from clipkiln.manifests.tabular.cells import MISSING

_PART = r"[0-9]{1,12}(?:[.,][0-9]+)?"
_SECONDS = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*(?:s|secs?|seconds?)?")
_COMMA = re.compile(r"\+?([0-9]*),([0-9]+(?:e[-+]?[0-9]+)?)\s*s?")
_GROUPED = re.compile(r"([0-9]{1,3}([,.' ])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)[.,]([0-9]+)")
_CLOCK = re.compile(
    r"(?:([0-9]{1,4}) days?,? )?(?:([0-9]{1,9}):(?=[0-5]?[0-9]:))?([0-9]{1,9}):"
    r"([0-5]?[0-9](?:[.,][0-9]+)?)"
)
_ISO = re.compile(rf"p(?:({_PART})d)?(?:t(?:({_PART})h)?(?:({_PART})m)?(?:({_PART})s)?)?")


def seconds(value: Any, role: str, decimal_comma: bool = False) -> float | None:
    """Parses a time, or returns None for an empty cell. `decimal_comma` reads `1,234` as 1.234."""
    if type(value) is str and len(value) < 20 and value.replace(".", "", 1).isdecimal():
        return float(value)
    result = None
    if value is None or (isinstance(value, str) and value.strip().lower() in MISSING):
        return None
    if isinstance(value, str | int | float):
        result = _parse(
            unicodedata.normalize("NFKC", str(value)).strip().lower(), role, decimal_comma
        )
    if result is None or not math.isfinite(result):
        raise BadInput(
            "bad_time",
            f"The {role} is {value!r:.60}. Write a time from 0 as 75.5, 0:01:15.5 or PT1M15.5S.",
        )
    return result


def _parse(value: str, role: str, decimal_comma: bool) -> float | None:
    if match := _SECONDS.fullmatch(value):
        return float(match[1])
    if match := _COMMA.fullmatch(value):
        whole, fraction = match.groups()
        if len(fraction) == 3 and 0 < len(whole) < 4 and whole[0] != "0" and not decimal_comma:
            raise BadInput(
                "bad_time",
                f"The {role} {value} could be {whole}.{fraction} or {whole}{fraction} seconds. "
                "Write one of those.",
            )
        return float(f"{whole}.{fraction}")
    if match := _GROUPED.fullmatch(value):
        return float(f"{match[1].replace(match[2], '')}.{match[3]}")
    if (match := _CLOCK.fullmatch(value) or _ISO.fullmatch(value)) and any(match.groups()):
        # In decimal, so that 1:11.905 is the very number 71.905.
        parts = (Decimal((part or "0").replace(",", ".")) for part in match.groups())
        return float(sum(n * unit for n, unit in zip(parts, (86400, 3600, 60, 1), strict=True)))
    return None


def check_span(start: float | None, end: float | None) -> None:
    if end is not None and end <= (start or 0):
        raise BadInput(
            "bad_span",
            f"The span ends at {end:g} s, not after its start at {start or 0:g} s. "
            "Correct the times.",
        )
