"""Where a clip's files go. A format chooses among these functions, or brings its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from clipkiln.exports import media
from clipkiln.exports.names import safe_name, split_names
from clipkiln.exports.selection import SelectedSample
from clipkiln.geometry import Size
from clipkiln.manifests.paired import PREFIX, member_stem
from clipkiln.reading.variants import variant_suffix

Files = dict[str, bytes]
"""A clip's files, the main one first. In their paths, `*` stands for the clip's name."""


@dataclass(frozen=True)
class UnpackedSample:
    """A stored sample, on its way to becoming files."""

    members: dict[str, bytes]
    meta: dict[str, Any]
    group: str
    """The subfolder that its size belongs in; may be empty."""
    config: Mapping[str, Any]
    """The dataset's settings."""

    def video(self, takes_cuts: bool = False) -> bytes:
        """Returns the clip as an MP4.

        `takes_cuts` is for a trainer that decodes any codec, and neither shows nor counts the
        frames that an edit list hides. Adding sound would undo the edit list.
        """
        takes_cuts = takes_cuts and "audio.flac" not in self.members
        return media.video(self.members, self.meta, self.config["frames"] == "copy", takes_cuts)


def captioned_media(
    sample: UnpackedSample, videos: str = "videos", takes_cuts: bool = False
) -> Files:
    """Lays out a video or a still, its caption beside it, and its paired media."""
    members, meta = sample.members, sample.meta
    if len(meta["frame_indices"]) == 1:
        folder, (kind, data) = "images", media.still(members, meta)
    else:
        folder, kind, data = videos, "mp4", sample.video(takes_cuts)
    stem = joined(folder, sample.group, "*")
    files = {f"{stem}.{kind}": data, f"{stem}.txt": caption_of(sample).encode()}
    for member, paired in members.items():
        if member.startswith(PREFIX):
            column, _, kind = member.removeprefix(PREFIX).rpartition(".")
            paired = media.paired(kind, paired, meta)
            files[f"{paired_folder(column)}/{stem}.{safe_name(kind)}"] = paired
    return files


def each_shape_and_rate_apart(sample: UnpackedSample) -> Files:
    """Lays out captioned media in folders such as `videos/480x832-81f-16fps`."""
    meta = sample.meta
    group, frames = "{}x{}".format(*meta["size"]), len(meta["frame_indices"])
    if frames > 1:
        group += f"-{frames}f-{rounded_rate(meta['fps'])}fps"
    return captioned_media(replace(sample, group=group))


def rounded_rate(fps: float) -> float:
    """Rounds a frame rate to three places, and to an integer if it is one."""
    rate = round(fps, 3)
    return int(rate) if rate == int(rate) else rate


def caption_of(sample: UnpackedSample) -> str:
    stored = sample.members.get("txt")
    return stored.decode() if stored is not None else sample.meta["caption"] or ""


def captions_of(sample: UnpackedSample) -> list[str]:
    """Returns the sample's caption, followed by its variants."""
    texts = sample.meta.get("captions") or [caption_of(sample)]
    stored = (sample.members.get(variant_suffix(n, "txt")) for n in range(len(texts)))
    return [data.decode() if data else text for data, text in zip(stored, texts, strict=True)]


def paired_folder(column: str) -> str:
    return f"paired/{member_stem(column).removeprefix(PREFIX)}"


def each_size_apart(sizes: Collection[Size]) -> dict[Size, str]:
    return {size: f"{size[0]}x{size[1]}" for size in sizes}


def same_aspects_apart(sizes: Collection[Size]) -> dict[Size, str]:
    """Groups sizes for a trainer that scales every clip to the largest bucket of its aspect.

    The largest size of each aspect has no subfolder, the next is in `smaller-1`, and so on.
    """
    groups = {}
    for size in sizes:
        larger = sum(Fraction(*one) == Fraction(*size) for one in sizes if one > size)
        groups[size] = f"smaller-{larger}" if larger else ""
    return groups


def held_out_apart(rows: Sequence[SelectedSample], top: str | None) -> dict[str, str]:
    """Puts the split that is trained on at the top, and any other in a folder of its own."""
    names = split_names({row.split: None for row in rows})
    return {split: "" if split == top else f"splits/{name}" for split, name in names.items()}


def splits_together(rows: Sequence[SelectedSample], _: str | None) -> dict[str, str]:
    return {row.split: "" for row in rows}


def joined(*parts: str) -> str:
    """Joins the parts of a path that are not empty."""
    return "/".join(filter(None, parts))
