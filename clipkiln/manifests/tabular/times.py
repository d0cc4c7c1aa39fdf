"""Reads times (seconds, clock readings or ISO 8601 durations) and the spans that they make."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from clipkiln.errors import BadInput
from clipkiln.manifests.tabular import cells

_PART = r"[0-9]{1,12}(?:[.,][0-9]+)?"
_SECONDS = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)\s*(?:s|secs?|seconds?)?")
_COMMA = re.compile(r"\+?([0-9]*),([0-9]+(?:e[-+]?[0-9]+)?)\s*s?")
_GROUPED = re.compile(r"([0-9]{1,3}([,.' ])[0-9]{3}(?:\2[0-9]{3})*)(?!\2)[.,]([0-9]+)")
_CLOCK = re.compile(
    r"(?:([0-9]{1,4}) days?,? )?(?:([0-9]{1,9}):(?=[0-5]?[0-9]:))?([0-9]{1,9}):"
    r"([0-5]?[0-9](?:[.,][0-9]+)?)"
)
_ISO = re.compile(rf"(?:p(?:({_PART})d)?(?:t|$))?(?:({_PART})h)?(?:({_PART})m)?(?:({_PART})s)?")
TIMECODE = re.compile(r"[0-9]{1,2}(?:[:;][0-5][0-9]){2}[:;][0-9]{2}")
_BETWEEN = re.compile(r"\s*(?:-->|[-\u2013~]|(?<!:..:..);|_(?=[0-9]+\.)|\bto\b)\s*|,?\s+|,")

Span = tuple[float | None, float | None, int | None, int | None]
"""The start and end in seconds, the first frame and the number of frames."""


def seconds(value: Any, role: str, decimal_comma: bool = False) -> float | None:
    """Parses a time, or returns None for an empty cell. `decimal_comma` reads `1,234` as 1.234."""
    if type(value) is str and len(value) < 20 and value.replace(".", "", 1).isdecimal():
        return float(value)
    result = None
    if value is None or (isinstance(value, str) and value.strip().lower() in cells.MISSING):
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


def pair(value: Any) -> tuple[Any, Any]:
    """Splits a cell that holds one span, such as `[1.5, 4]` or `0:05-0:09`, into its two times."""
    items = cells.as_list(value)
    if isinstance(value, str) and items is None:
        items = _BETWEEN.split(value[:200].strip("()[] "), maxsplit=1)
    if items is None or len(items) != 2:
        raise BadInput("bad_span", f"The span is {value!r:.60}. Write it as [start, end].")
    return items[0], items[1]


def listed_spans(value: Any) -> list[Any] | None:
    """Returns the spans in a cell that holds a list of them or nothing; None for a single span."""
    items = [] if value in (None, "") else cells.nested(value)
    if not isinstance(items, list):
        return None
    is_span = (isinstance(one, list) or re.search(r"[0-9] ?[-\u2013]", str(one)) for one in items)
    return items if not items or any(is_span) else None


def span(
    values: dict[str, Any],
    unit: str,
    decimal_comma: bool,
    timecode: Callable[[str, bool], float] | None = None,
) -> Span:
    """Reads a span from the cells of the time roles. In frames, the end is left out."""
    if values.get("span") is not None:
        values["start"], values["end"] = pair(values["span"])
    for role in ("start", "end", "duration"):
        if timecode and isinstance(cell := values.get(role), str) and TIMECODE.fullmatch(cell):
            values[role], unit = timecode(cell, role == "duration"), "seconds"
    start = seconds(values.get("start"), "start", decimal_comma)
    end = seconds(values.get("end"), "end", decimal_comma)
    length = seconds(values.get("duration"), "duration", decimal_comma)
    if end is None and length is not None:
        end = float(Decimal(str(start or 0)) + Decimal(str(length)))
    if unit == "frames":
        count = None if end is None else end - (start or 0)
        return None, None, *_frames({"first_frame": start, "frame_count": count and max(count, 0)})
    if unit == "ms":
        start, end = start and start / 1000, end and end / 1000
    check_span(start, end)
    if "first_frame" in values or "frame_count" in values or "frame_range" in values:
        return start, end, *_frames(values)
    return start, end, None, None


def _frames(values: dict[str, Any]) -> tuple[int | None, int | None]:
    first = cells.count(values.get("first_frame"), "first_frame")
    count = cells.count(values.get("frame_count"), "frame_count")
    if written := cells.text(values.get("frame_range"), "frame_range"):
        if not (match := re.fullmatch(r"([0-9]{1,18}) *: *([0-9]{1,18})", written)):
            raise BadInput("bad_span", f"The frames are {written!r:.60}. Write them like 0:513.")
        first, count = int(match[1]), int(match[2]) - int(match[1])
    if count is not None and count <= 0:
        raise BadInput("bad_span", "The span holds no frames. Correct its frame numbers.")
    return first, count
