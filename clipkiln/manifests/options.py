"""The settings that say how to read an input."""

import io
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clipkiln.errors import UsageError, did_you_mean

TIME_ROLES = frozenset(
    {"start", "end", "duration", "span", "first_frame", "frame_count", "frame_range"}
)
ROLES = TIME_ROLES | {"path", "caption", "label", "split"}


def pasteable(settings: Mapping[str, str]) -> str:
    """Writes settings as command-line arguments, quoted for the shell."""
    return shlex.join(f"{key}={value}" for key, value in settings.items())


@dataclass(frozen=True)
class Purpose:
    """What the build does with the records, which decides what is worth stopping to ask about."""

    captions: bool = True
    """Whether samples would lack their text if the input's captions went unused."""
    names_give_splits: bool = True
    """False if the user has named the split, which then counts for more than a file's name."""


@dataclass(frozen=True)
class ScanOptions:
    """Each option is set by the config key of the same name."""

    root: str | None = None
    """The base of relative paths; by default the manifest's folder."""
    format: str | dict[str, Any] | None = None
    """A name in `FORMATS`, or `{"_target_": "pkg.Class", ...}`; None detects it."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column, template or JMESPath query for each role; an empty one turns a role off."""
    classes: str | None = None
    """A class list or a dataset; the usual ones are found beside the manifest."""
    captions: str = "each"
    """With several captions, `each` makes a record for each and the others make only one."""
    paired: list[str] = field(default_factory=list)
    """The columns that name further media of a record."""
    encoding: str | None = None
    sheet: str | None = None
    """The sheet to read, where a workbook has several that list videos."""
    rows: str | None = None
    """The keys, joined by dots, that lead to the rows in nested data."""
    separator: str | None = None
    header: bool | None = None
    line: str | None = None
    """A template for lines that no one separator splits, such as `{id} {start}##{caption}`."""
    time_unit: str | None = None
    """What times are counted in: `seconds` (the default), `ms` or `frames`."""
    caption_files: str | None = None
    """For a folder of videos, a table of their captions or a folder of caption files."""
    merge_spellings: bool = True
    """Whether labels or splits that differ only in case, width or a final stop become one."""
    limit: int | None = None
    """How many sources to keep, chosen by a hash of their names."""

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise UsageError(f"Unknown key columns.{role}. {did_you_mean(role, ROLES)}")
        if self.captions not in ("each", "first", "variants"):
            hint = did_you_mean(self.captions, ("each", "first", "variants"))
            raise UsageError(f"Unknown captions {self.captions!r}. {hint}")
        if self.encoding:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError:
                raise UsageError(
                    f"Unknown encoding {self.encoding!r}. Use a name such as utf-8, cp1251 or gbk."
                ) from None
