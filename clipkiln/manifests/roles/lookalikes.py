"""Finds the unused values in a table that look like paths, captions, labels or spans."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

from clipkiln import files
from clipkiln.errors import BadInput
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.media import SOURCE_SUFFIX_PATTERN
from clipkiln.manifests.tabular import cells, times
from clipkiln.manifests.tabular.delimited import content_lines
from clipkiln.manifests.tabular.grid import Row, is_source, most, names_a_file

Values = dict[str, list[Any]]
"""The values in some rows, by the column name or the query that reads them."""

CAPTION_NAME = re.compile(r"cap|desc|sent|narr|text|prompt|summar|query|title", re.IGNORECASE)
_LABEL = re.compile(
    r"label|class|categor|action|activity|verb|genre|tag|emotion|gloss", re.IGNORECASE
)
_MOST_VALUES = 300
_PATH_FIRST = re.compile(rf"(?>.*?{SOURCE_SUFFIX_PATTERN}\b|\S+)(.+)")
_SEPARATOR = re.compile(r"\s*(<\w+>|[-:=>]+)\s*")
NOT_TIMES = re.compile(r"size|resol|shape|box|point|score|label|class|ids?$|width|height", re.I)
_ENDS = {
    "start": ("end", "stop", "finish"), "begin": ("end",), "from": ("to", "until"), "in": ("out",),
    "onset": ("offset",), "first": ("last",), "s": ("e",), "st": ("et", "ed"), "ts": ("te",),
    "t0": ("t1",), "t1": ("t2",),
}  # fmt: skip


def values(rows: list[Row]) -> Values:
    found: Values = defaultdict(list)
    for row in rows:
        for name, cell in row.items():
            for query, value in _inside(_quoted(name), cells.nested(cell), depth=6):
                if value not in (None, "", []):
                    found[name if query == _quoted(name) else query].append(value)
    return dict(islice(found.items(), _MOST_VALUES))


def _quoted(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)


def _inside(query: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    yield query, value
    if depth and isinstance(value, dict):
        for name, inner in list(value.items())[:50]:
            yield from _inside(f"{query}.{_quoted(name)}", inner, depth - 1)
    elif depth and isinstance(value, list) and value:
        if isinstance(last := value[-1], list) and 2 < len(last) < 6:  # Rows without names.
            yield from ((f"{query}[*][{index}]", item) for index, item in enumerate(last))
        elif not isinstance(last, dict):
            yield f"{query}[0]", value[0]
        else:  # A conversation's answer is its last turn; other lists are wanted whole.
            which = (
                "-1" if last.keys() & {"role", "idx"} or {"from", "value"} <= last.keys() else ""
            )
            yield from _inside(f"{query}[{which}]", last, depth - 1)


def path(manifest: Manifest, found: Values) -> str | None:
    """Picks the values that name files on disk, or else those that have a media extension."""
    on_disk = (name for name in found if most(names_a_file(manifest, v) for v in found[name][:5]))
    by_extension = (name for name in found if most(map(is_source, found[name])))
    return next(on_disk, None) or next(by_extension, None)


def is_sentence(value: Any) -> bool:
    if isinstance(value, list):
        return most(map(is_sentence, value))
    if not isinstance(value, str) or is_source(value) or files.is_url(value):
        return False
    words = re.findall(r"(?<!\S)[^\W\d_]+(?![\w/])|[\u3040-\u9fff]{2}", value[:200])
    return len(words) >= 3


def caption(found: Values) -> str | None:
    """Picks the sentences whose name suggests a caption or an answer, or else the longest."""
    named = [n for n in found if CAPTION_NAME.search(n) and any(map(is_sentence, found[n]))]
    others = [n for n in found if most(map(is_sentence, found[n])) and not _LABEL.search(n)]
    answers = [name for name in others if re.search(r"(?i)\ba$|answer|response|output", name)]
    return max(named or answers or others, key=lambda name: len(str(found[name])), default=None)


def label(found: Values) -> str | None:
    for name, some in found.items():
        items = [item for one in some for item in (one if isinstance(one, list) else [one])]
        is_plain = all(isinstance(one, str | int) and len(str(one)) < 80 for one in items)
        if _LABEL.search(name) and is_plain and not re.search(r"[0-9]\.[0-9]", str(items)):
            return name
    return None


def split_labels(name: str, some: list[Any], is_column: bool) -> str:
    """Returns a query that splits the cells of `name` if many hold several labels, else `name`."""
    for mark, item in {"|": "[^|]+", ";": "[^;]+", ",": r"[^,\s]+", " ": "[0-9]+"}.items():
        several = [one for one in some if re.fullmatch(f"{item}([{mark}]{item})+", str(one))]
        if len(several) > len(some) / 3 and all(isinstance(one, str) for one in some):
            return f'split({_quoted(name) if is_column else name}, `"{mark}"`)'
    return name


def is_moment(name: str, some: list[Any]) -> bool:
    """Tells whether values are single times, by a name such as `timestamp` or `start_sec`."""
    words = set(_words(name.rpartition(".")[2])) - {"s", "sec", "seconds", "ms"}
    is_named = bool(words) and words <= {"time", "timestamp", "start"}
    return is_named and most(_seconds(one) is not None for one in some)


def span(found: Values, start: str | None = None) -> dict[str, str]:
    """Maps time roles to what holds them. `start` is a column that gives the start already."""
    pairs = [(first, last) for first in found for last in found if _is_end_of(first, last)]
    pairs += [pair for pair in pairwise(found) if all(":" in str(found[n][0]) for n in pair)]
    # Seconds are preferred, since frame numbers may be counted at another rate.
    for first, last in sorted(pairs, key=lambda pair: unit(pair[0]) == "frames"):
        if start in (None, first) and are_ordered(found[first], found[last]):
            return {"start": first, "end": last}
    for name in found if start is None else ():
        if not NOT_TIMES.search(name) and most(map(_holds_spans, found[name])):
            return {"span": name}
    numbers = [name for name in found if most(_seconds(one) is not None for one in found[name])]
    start = start or next((n for n in numbers if {"start", "begin", "offset"} & {*_words(n)}), None)
    for name in numbers if start else ():
        if {"end", "stop"} & {*_words(name)} and unit(name) == unit(start or ""):
            return {"start": start or "", "end": name}
        # A number that repeats, and lies beyond every start, is the length of the whole video.
        is_repeated = len({*map(str, found[name])}) < len(found[name])
        is_whole = is_repeated and are_ordered(found.get(start or "", []), found[name], all)
        if {"duration", "length", "dur"} & {*_words(name)} and not is_whole:
            return {"start": start or "", "duration": name}
    return {}


def line(manifest: Manifest) -> str:
    """Makes a `line=` template for lines of a path, two times if any, and words."""
    matches = (_PATH_FIRST.match(one) for _, one in islice(content_lines(manifest), 100))
    rests = [match[1] for match in matches if match]
    marks = {match[0] if (match := _SEPARATOR.match(rest)) else " " for rest in rests}
    between = marks.pop() if len(marks) == 1 else " "
    rows = [rest.removeprefix(between).split() for rest in rests]
    is_timed = are_ordered(["".join(row[:1]) for row in rows], ["".join(row[1:2]) for row in rows])
    timed = ["{start}", "{end}"] if is_timed else []
    timed = timed or (["{span}"] if most(_holds_spans("".join(row[:1])) for row in rows) else [])
    words = [" ".join(row[len(timed) :]) for row in rows]
    last = "{caption}" if most(map(is_sentence, words)) else "{label}" if any(words) else ""
    return f"{{path}}{between}{' '.join([*timed, last])}".strip()


def unit(name: str) -> str:
    words = set(_words(name))
    if words & {"frame", "frames", "idx", "cut"}:
        return "frames"
    return "ms" if words & {"ms", "msec", "millis", "milliseconds"} else "seconds"


def are_ordered(
    starts: list[Any], ends: list[Any], enough: Callable[[Iterator[bool]], bool] = most
) -> bool:
    both = zip(map(_seconds, starts), map(_seconds, ends), strict=False)
    return enough(start is not None and end is not None and start < end for start, end in both)


@lru_cache(_MOST_VALUES)
def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+[0-9]?|[A-Z]+(?![a-z])[0-9]?", name)]


def _is_end_of(first: str, last: str) -> bool:
    """Tells whether two names differ only as `clip_start` and `clip_stop` do."""
    ours, theirs = _words(first), _words(last)
    differing = [(a, b) for a, b in zip(ours, theirs, strict=False) if a != b]
    return len(differing) == 1 and differing[0][1] in _ENDS.get(differing[0][0], ())


def _holds_spans(value: Any) -> bool:
    try:
        pairs = [times.pair(one) for one in times.listed_spans(value) or [value]]
    except BadInput:
        return False
    return are_ordered([start for start, _ in pairs], [end for _, end in pairs])


def _seconds(value: Any) -> float | None:
    try:
        # A timecode is a time too, though its frames cannot be read without a rate.
        is_timecode = isinstance(value, str) and times.TIMECODE.fullmatch(value)
        return times.seconds(
            f"{value[:-3]}.{value[-2:]}".replace(";", ":") if is_timecode else value, "time"
        )
    except BadInput:
        return None
