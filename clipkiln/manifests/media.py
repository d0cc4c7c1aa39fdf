"""Tells videos, images and frame folders apart by name, and groups them into samples."""

import re
import shlex
from collections import Counter, defaultdict
from contextlib import suppress

from clipkiln import files
from clipkiln.files.listing import is_hidden as is_hidden
from clipkiln.files.listing import natural

VIDEO_SUFFIXES = frozenset({
    ".3gp", ".asf", ".avi", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg",
    ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
    ".3g2", ".dif", ".divx", ".dv", ".f4v", ".m2t", ".m2v", ".mod", ".qt", ".tod", ".vro",
})  # fmt: skip
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MEDIA_SUFFIXES = VIDEO_SUFFIXES | IMAGE_SUFFIXES
SOURCE_SUFFIXES = MEDIA_SUFFIXES | {".pkl"}
SOURCE_SUFFIX_PATTERN = rf"\.(?i:{'|'.join(sorted(each[1:] for each in SOURCE_SUFFIXES))})"

_THUMBNAIL = re.compile(r"[-_.](thumb(nail)?|poster|cover|fanart|preview)$", re.IGNORECASE)
_CAMERA = re.compile(r"(IMG|PXL|DJI|_MG)[-_][0-9_]+|_?DSC[FN_]?[0-9]+|(P|GOPR|CIMG)[0-9]{4,}")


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


def is_plain_video(name: str) -> bool:
    """Whether a setting is a video's path, and no template."""
    return suffix(name) in VIDEO_SUFFIXES and "{" not in name


def is_packed_tar(path: str) -> bool:
    return re.search(r"(?i)\.(tar\.(gz|bz2|xz|zst)|tgz)($|\?)", path) is not None


def unpacking_advice(path: str) -> str:
    command = shlex.join(["tar", "-xf", files.redact(path), "-C", files.redact(files.parent(path))])
    return f"{files.name(path)} is compressed as a whole, and cannot be read. Unpack it: {command}"


def samples(sources: list[str], others: list[str], in_archive: bool) -> dict[str, dict[str, str]]:
    """Maps the media of a folder that are samples to their further media, by column.

    In an archive, the members of one stem are one sample. Elsewhere thumbnails are left out.
    """
    if not in_archive:
        videos = {n for s in sources if suffix(s) in VIDEO_SUFFIXES for n in (s, stem(s))}
        pictures = (name for name in sources if suffix(name) in IMAGE_SUFFIXES)
        thumbnails = {n for n in pictures if videos & {stem(n), _THUMBNAIL.sub("", stem(n))}}
        return {name: {} for name in sources if name not in thumbnails}
    # WebDataset's keys end at the first dot, but `trip.day1.mp4` with its own caption has none.
    stems = {stem(name) for name in sources if "." in stem(name)}
    keys = {name.partition(".")[0] for name in others if name.rpartition(".")[0] not in stems}
    groups = defaultdict(list)
    for name in sources:
        groups[key if (key := name.partition(".")[0]) in keys else stem(name)].append(name)
    found = {}
    for key, names in groups.items():
        is_main = re.compile(rf"{re.escape(key)}(\.video|\.rgb)?\.\w+").fullmatch
        main, *rest = sorted(names, key=lambda n: (not is_main(n), suffix(n) in IMAGE_SUFFIXES))
        found[main] = {(stem(n) if stem(n) != key else n).rpartition(".")[2]: n for n in rest}
    return found


def are_frames(folder: str, images: list[str], others: list[str], in_archive: bool) -> bool:
    """Tells the numbered frames of one clip from photos, and from stills with captions."""
    stems = {stem(name) for name in images}
    shapes = {re.sub(r"[0-9]+(?=[^0-9]*$)", "/", name) for name in stems}
    captions = (".txt", ".caption", *((".json", ".cls") if in_archive else ()))
    captioned = {name.rpartition(".")[0] for name in others if suffix(name) in captions}
    if len(stems) < 2 or len(shapes) > 1 or not captioned.isdisjoint({*stems, *images}):
        return False
    if _CAMERA.fullmatch(min(stems)) or is_animated(files.join(folder, images[0])):
        return False
    some = () if files.is_url(folder) else {*images[:4], *images[-4:]}
    sizes = Counter(filter(None, (_size(files.join(folder, name)) for name in some)))
    return max(sizes.values(), default=0) >= 0.8 * sizes.total()


def _size(path: str) -> tuple[int, int] | None:
    from PIL import Image

    with (
        suppress(OSError, ValueError, Image.DecompressionBombError),
        files.open_binary(path) as file,
    ):
        return Image.open(file, formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF")).size
    return None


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
