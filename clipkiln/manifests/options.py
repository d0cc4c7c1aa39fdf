"""The settings that say how to read an input."""

import io
from dataclasses import dataclass, field
from typing import Any

from clipkiln.errors import UsageError, did_you_mean

ROLES = (
    "path", "caption", "label", "start", "end", "duration", "split",
    "first_frame", "frame_count", "frame_range",
)  # fmt: skip


@dataclass(frozen=True)
class ScanOptions:
    """Each option is set by the config key of the same name."""

    root: str | None = None
    """The base of relative paths; by default the manifest's folder."""
    format: str | dict[str, Any] | None = None
    """A name in `FORMATS`, or `{"_target_": "pkg.Class", ...}`; None detects it."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column for each role. `path` may be a template; an empty name turns a role off."""
    classes: str | None = None
    """A class list; the usual ones are found beside the manifest."""
    captions: str = "each"
    """With several captions, `each` makes a record for each and `first` makes only one."""
    encoding: str | None = None
    sheet: str | None = None
    """The sheet to read, where a workbook has several that list videos."""

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise UsageError(f"Unknown key columns.{role}. {did_you_mean(role, ROLES)}")
        if self.captions not in ("each", "first"):
            hint = did_you_mean(self.captions, ("each", "first"))
            raise UsageError(f"Unknown captions {self.captions!r}. {hint}")
        if self.encoding:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except LookupError:
                raise UsageError(
                    f"Unknown encoding {self.encoding!r}. Use a name such as utf-8, cp1251 or gbk."
                ) from None
