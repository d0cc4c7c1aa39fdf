"""Tells videos, images and frame folders apart by name."""

import re

from clipkiln import files

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".asf", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg",
    ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MEDIA_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
SOURCE_SUFFIXES = MEDIA_SUFFIXES | {".pkl"}
SOURCE_SUFFIX_PATTERN = rf"\.(?i:{'|'.join(sorted(each[1:] for each in SOURCE_SUFFIXES))})"

SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "testing"})

_DIGITS = re.compile(r"([0-9]+)")


def suffix(path: str) -> str:
    """The extension in lower case, with its dot; empty where there is none."""
    _, dot, tail = (files.name(path) if "://" in path else path).rpartition(".")
    return f".{tail.lower()}" if dot and "/" not in tail else ""


def stem(path: str) -> str:
    """The file's name without its extension, if that is a source's."""
    name = files.name(path)
    return name.rpartition(".")[0] if suffix(name) in SOURCE_SUFFIXES else name


def is_animated(path: str) -> bool:
    """Tells from its header whether a local PNG or WebP file is an animation."""
    if suffix(path) not in (".png", ".webp") or files.is_url(path):
        return False
    try:
        with files.open_binary(path) as stream:
            head = stream.read(4096)
    except (OSError, ValueError):
        return False
    if head[12:16] == b"VP8X":  # WebP's extended header has a flag for it.
        return any(flags & 2 for flags in head[20:21])
    return head[1:4] == b"PNG" and b"acTL" in head.partition(b"IDAT")[0]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def natural(name: str) -> tuple[list[str | int], str]:
    """Returns a sort key that puts `2.jpg` before `10.jpg`."""
    parts = _DIGITS.split(name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def frame_names(names: list[str]) -> list[str]:
    """Picks the frame images out of the file names in a folder, in natural order."""
    images = [name for name in names if suffix(name) in IMAGE_SUFFIXES and not is_hidden(name)]
    # MMAction2 extracts optical flow into the same folder as the frames.
    frames = [name for name in images if not name.startswith(("flow_x_", "flow_y_"))]
    return sorted(frames or images, key=natural)


def frame_files(folder: str) -> list[str]:
    """The paths of a frame folder's images, in natural order."""
    for _, _, names in files.walk(folder):
        return [files.join(folder, name) for name in frame_names(names)]
    return []
