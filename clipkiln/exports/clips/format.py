"""What a format consists of.

A format is a module in formats/ whose `FORMAT` says what the trainer needs, and whose template
fills in the trainer's index and config from the exported clips.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from clipkiln.exports.clips.layout import Files, Sample, captioned_media, held_out_apart
from clipkiln.exports.clips.needs import Needs
from clipkiln.exports.folder import Content
from clipkiln.exports.selection import Row, Shape
from clipkiln.geometry import Size
from clipkiln.store.index import Version


class Clip(msgspec.Struct, frozen=True, array_like=True):
    """An exported sample, as templates see it."""

    name: str
    row: Row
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

    def file_in(self, folder: str) -> str:
        """Returns the path of its file under `folder`, or "" if it has none there."""
        return next((path for path in self.files if path.startswith(f"{folder}/")), "")


@dataclass
class Index:
    """The clips of one folder. A template adds the text files and the messages."""

    root: str
    clips: list[Clip]
    version: Version
    paired: dict[str, str]
    """The folder of paired media for each of the trainer's inputs that has one."""
    texts: dict[str, str] = field(default_factory=dict)
    usage: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, text: str) -> str:
        """Adds a text file, and returns its absolute path."""
        self.texts[name] = text
        return f"{self.root}/{name}"

    def by(self, key: Callable[[Clip], str]) -> dict[str, list[Clip]]:
        groups: dict[str, list[Clip]] = {}
        for clip in self.clips:
            groups.setdefault(key(clip), []).append(clip)
        return dict(sorted(groups.items()))

    def paired_files(self, clip: Clip) -> dict[str, str]:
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
    template: Callable[[Index], None]
    needs: Needs | None = field(default_factory=Needs)
    """None if the dataset need not have frames."""
    files: Callable[[Sample], Files] = captioned_media
    details: Callable[[Sample], dict[str, Any]] = lambda _: {}
    """Reads from a sample what the template needs beyond a `Clip`'s other attributes."""
    size_folders: Callable[[Collection[Size]], dict[Size, str]] = lambda _: {}
    split_folders: Callable[[Sequence[Row]], dict[str, str]] = held_out_apart
    paired: Mapping[str, PairedInput] | None = None
    """The trainer's inputs by name; None if columns keep their own names."""
    captioned: bool = True


def json_lines(rows: Iterable[Any]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def toml_table(header: str, values: Mapping[str, Any]) -> str:
    """Writes strings, numbers and lists of them, which TOML spells as JSON does."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return f"{header}\n{''.join(lines)}\n"
