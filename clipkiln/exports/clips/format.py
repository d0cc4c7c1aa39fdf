"""What a format consists of.

A format is a module in formats/ whose `FORMAT` says what the trainer needs, and whose template
fills in the trainer's index and config from the exported clips.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from clipkiln.exports.clips.layout import (
    Files,
    UnpackedSample,
    captioned_media,
    held_out_apart,
    joined,
    rounded_rate,
)
from clipkiln.exports.clips.needs import Needs
from clipkiln.exports.inventory import Content
from clipkiln.exports.models import Model
from clipkiln.exports.selection import SelectedSample, Shape
from clipkiln.geometry import Size
from clipkiln.store.index import Version


class ExportedClip(msgspec.Struct, frozen=True, array_like=True):
    """An exported sample, as templates see it."""

    name: str
    row: SelectedSample
    group: str
    caption: str
    fps: float
    files: dict[str, Content]
    """The paths start at its split's folder, and the main file comes first."""
    details: dict[str, Any]
    """What the format's `details` found."""

    @property
    def path(self) -> str:
        return next(iter(self.files))

    @property
    def shape(self) -> Shape:
        return self.row.shape

    @property
    def rate(self) -> float:
        return rounded_rate(self.fps)

    def file_in(self, folder: str) -> str:
        """Returns the path of its file under `folder`, or "" if it has none there."""
        return next((path for path in self.files if path.startswith(f"{folder}/")), "")


@dataclass
class TrainerIndex:
    """The clips of one folder. A template adds the text files and the messages."""

    top: str
    """The export's folder."""
    prefix: str
    """This index's folder within it; may be empty."""
    clips: list[ExportedClip]
    version: Version
    paired: dict[str, str]
    """The folder of paired media for each of the trainer's inputs that has one."""
    trained_split: str | None
    model: Model | None
    """The dataset's model, if the trainer trains it."""
    needs: Needs
    texts: dict[str, str] = field(default_factory=dict)
    usage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def root(self) -> str:
        return joined(self.top, self.prefix)

    @property
    def has_sound(self) -> bool:
        """Whether the clips have sound, and the model, if known, trains on it."""
        stored = self.version.config.get("audio", {}).get("store", False)
        return bool(stored) and (self.model is None or self.model.sound)

    def add(self, name: str, text: str) -> str:
        """Adds a text file, and returns its absolute path."""
        self.texts[name] = text
        return f"{self.root}/{name}"

    def by(self, key: Callable[[ExportedClip], str]) -> dict[str, list[ExportedClip]]:
        groups: dict[str, list[ExportedClip]] = {}
        for clip in self.clips:
            groups.setdefault(key(clip), []).append(clip)
        return dict(sorted(groups.items()))

    def paired_files(self, clip: ExportedClip) -> dict[str, str]:
        found = {name: clip.file_in(folder) for name, folder in self.paired.items()}
        return {name: path for name, path in found.items() if path}


@dataclass(frozen=True)
class PairedInput:
    """One of a trainer's inputs for paired media. A column of the same name goes there first."""

    roles: tuple[Literal["control", "mask", "reference"], ...] = ()
    """The roles of the columns that can go there, by preference."""
    takes: Literal["any", "picture", "same"] = "any"
    """`same` is a video for a video and a picture for a still."""


@dataclass(frozen=True)
class Format:
    trainer: str
    template: Callable[[TrainerIndex], None]
    needs: Needs | None = field(default_factory=Needs)
    """The shapes for a dataset of no known model; None if it need not have frames."""
    files: Callable[[UnpackedSample], Files] = captioned_media
    details: Callable[[UnpackedSample], dict[str, Any]] = lambda _: {}
    """Reads from a sample what the template needs beyond a `ExportedClip`'s other attributes."""
    size_folders: Callable[[Collection[Size]], dict[Size, str]] = lambda _: {}
    split_folders: Callable[[Sequence[SelectedSample], str | None], dict[str, str]] = held_out_apart
    """Gives each split its folder, given the rows and the split that is trained on."""
    keeps_ids: Callable[[Mapping[str, Any]], bool] = lambda _: False
    """Whether, with these settings, clips are named by their videos' ids, as benchmarks need."""
    paired: Mapping[str, PairedInput] | None = None
    """The trainer's inputs by name; None if columns keep their own names."""
    captioned: bool = True


def json_lines(rows: Iterable[Any]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def toml_table(header: str, values: Mapping[str, Any]) -> str:
    """Writes strings, numbers and lists of them, which TOML spells as JSON does."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return f"{header}\n{''.join(lines)}\n"
