"""The names and types that columns get in the table of clips.

Workers need only the names, so pyarrow is imported where it is used.
"""

import contextlib
import functools
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

SCORES, EXTRA = "scores.", "extra."
"""What the stored names of score columns and of manifest columns start with."""
DESCRIBED = ("caption", "label", "labels", "class_id")
"""The columns that every shard's description has."""
INDEXED = ("key", "source", "split", "frames", "height", "width")
"""The columns of a sample that are known without its shard's description."""
OF_SOURCE = ("source_duration", "source_fps", "source_resolution", "source_aspect")
OF_CLIP = ("start", "end", "kept", "reason", "explanation", *OF_SOURCE)
"""The columns that the table of clips has beyond those of `Dataset.table()`."""
BUILT_IN = (*INDEXED, *DESCRIBED, *OF_CLIP)

# Leading zeros mark an id. So does a run of more digits than the type can hold.
_SPELLINGS = {
    "int64": r"^(0|-?[1-9]\d*)$",
    "float64": r"^(?i)[-+]?inf(inity)?$|^-?(0|[1-9]\d{0,14})$"
    r"|^[-+]?((0|[1-9]\d*)?\.\d*(e[-+]?\d+)?|\de[-+]\d+)$",
    "bool": r"^(?i)(true|false)$",
}


def column_names(stored: Iterable[str], taken: Iterable[str] = INDEXED) -> dict[str, str]:
    """Names each stored column. One whose name is taken gets `scores_` or `extra_` before it."""
    names, used = {name: name for name in DESCRIBED}, {"", *DESCRIBED, *taken}
    for column in sorted(stored, key=lambda name: (not name.startswith(SCORES), name)):
        if column.startswith((SCORES, EXTRA)):
            kind, _, name = column.partition(".")
            while name.lower() in used:
                name = f"{kind}_{name}"
            names[column] = name
            used.add(name.lower())
    return names


def as_text(value: Any) -> str | None:
    """Returns a value as it is stored in a description: as JSON, unless it is text or null."""
    as_it_is = value is None or isinstance(value, str)
    return value if as_it_is else json.dumps(value, ensure_ascii=False, default=str)


def typed(text: "pa.ChunkedArray") -> "pa.ChunkedArray":
    """Converts text to numbers or booleans if all of it is, with a CSV's empty cells as nulls."""
    import pyarrow as pa
    import pyarrow.compute as pc

    values = pc.if_else(pc.is_in(text, pa.array(_blanks())), None, pc.utf8_trim_whitespace(text))
    for kind, spelling in _SPELLINGS.items():
        if pc.all(pc.match_substring_regex(values, spelling)).as_py():
            with contextlib.suppress(pa.ArrowInvalid):
                return values.cast(kind)
    return text


def type_of(cells: Iterable[str | None]) -> str:
    """Returns the name of the type that `typed` gives a column with these cells."""
    import pyarrow as pa

    return str(typed(pa.chunked_array([list(cells)], pa.string())).type)


def typed_cell(text: str | None, type_name: str) -> Any:
    """Converts one cell of a column whose type `type_of` has found."""
    if text is None or type_name == "string":
        return text
    if text in _blanks():
        return None
    if type_name == "bool":
        return text.strip().lower() == "true"
    return int(text) if type_name == "int64" else float(text)


@functools.cache
def _blanks() -> list[str]:
    import pyarrow.csv

    return list(pyarrow.csv.ConvertOptions().null_values)
