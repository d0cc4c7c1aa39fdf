"""What an export is asked to do, and what it reports."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import msgspec

from clipkiln import files
from clipkiln.errors import UsageError, did_you_mean
from clipkiln.util.specs import Path
from clipkiln.util.wording import counted

REVISION = 2
"""Raise this when a change alters what an export writes, so that existing folders are redone."""

FormatName = Literal[
    "webdataset",
    "folder",
    "musubi",
    "ai-toolkit",
    "simpletuner",
    "diffusion-pipe",
    "ltx",
    "diffsynth",
    "finetrainers",
    "mmaction",
    "sam2",
    "actionformer",
]


class ExportRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of the setting `exports`."""

    to: Path
    format: str = "webdataset"
    split: str | None = None
    where: str | None = None
    copy: bool = False
    """Whether `webdataset` copies shards that it could link."""

    def __post_init__(self) -> None:
        if self.format not in (known := get_args(FormatName)):
            raise UsageError(f"Unknown format {self.format!r}. {did_you_mean(self.format, known)}")
        if files.is_url(files.absolute(self.to)):
            raise UsageError(
                f"{files.redact(self.to)} is a URL. Export to a folder on this machine, and "
                "upload that."
            )


@dataclass
class Exported:
    folder: str
    version: int
    format: str
    splits: dict[str, int] = field(default_factory=dict)
    """The number of samples in each split."""
    shards: dict[str, int] = field(default_factory=dict)
    """How many shards this run linked and copied, for `webdataset`."""
    files: dict[str, int] = field(default_factory=dict)
    """How many files this run wrote, kept and removed."""
    usage: list[str] = field(default_factory=list)
    """Lines for the trainer's command or config."""
    notes: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        """Describes the export for a terminal."""
        counts = {"samples": self.splits, "shards": self.shards, "files": self.files}
        return [
            f"Exported version {self.version} as {self.format} to {self.folder}",
            *(f"  {name:8} {counted(count)}" for name, count in counts.items() if count),
            *(f"Note: {note}" for note in self.notes),
            *(["", *self.usage] if self.usage else []),
        ]
