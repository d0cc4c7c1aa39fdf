"""Decides which of a trainer's inputs each column of paired media goes to."""

from collections.abc import Sequence

from clipkiln.exports.clips.format import Clip, Format, PairedInput
from clipkiln.exports.clips.layout import paired_folder


def assign(
    format: Format, columns: Sequence[str], clips: Sequence[Clip]
) -> tuple[dict[str, str], list[str]]:
    """Returns the folder for each input, and a note for each column that fits none."""
    if format.paired is None:
        return {column: paired_folder(column) for column in columns}, []
    chosen = {name: name for name in format.paired if name in columns}
    for name, wanted in format.paired.items():
        fitting = [
            column
            for role in wanted.roles
            for column in columns
            if _role(column) == role and column not in chosen.values()
            if all(_takes(wanted, clip, clip.file_in(paired_folder(column))) for clip in clips)
        ]
        if fitting:
            chosen.setdefault(name, fitting[0])
    notes = [
        f"{format.trainer} has no input for the media of the column {column}."
        for column in columns
        if column not in chosen.values()
    ]
    return {name: paired_folder(column) for name, column in chosen.items()}, notes


def _role(column: str) -> str:
    name = column.lower()
    return "mask" if "mask" in name else "reference" if "ref" in name else "control"


def _takes(wanted: PairedInput, clip: Clip, path: str) -> bool:
    is_picture = not path.endswith(".mp4")
    if wanted.takes == "same":
        return is_picture == (clip.shape[0] == 1)
    return is_picture or wanted.takes == "any"
