"""Finds a source's masks, where the segmentation corpora keep them."""

from collections.abc import Iterator

from clipkiln import files
from clipkiln.files.listing import subfolders
from clipkiln.manifests import media

FRAMES, MASKS = "JPEGImages", "Annotations"
CVAT_MASKS = ("SegmentationObject", "SegmentationClass")


def find_masks(path: str, root: str | None) -> str | None:
    """Returns the folder of PNGs or the JSON file that annotates the source at `path`."""
    return next(filter(files.exists, mask_candidates(path, root)), None)


def mask_candidates(path: str, root: str | None) -> Iterator[str]:
    """Yields the places where those masks may be, in the order in which they are tried."""
    name, beside = media.stem(path), root or files.parent(path)
    for folder in [root] if root else [*_mask_folders(beside), beside]:
        start, _, query = files.join(folder, name + "\0").partition("\0")
        for end in ("_manual.json", ".json", ""):
            if (candidate := start + end + query) != path:
                yield candidate
    others = [files.join(beside, f"{name}_auto.json")]
    top, found, below = path.rpartition(f"/{FRAMES}")
    if found and (not root or not below):
        folders = [root] if root else [files.join(top, one) for one in CVAT_MASKS]
        others += [folder + below for folder in folders]
    yield from (other for other in others if other != path)


def _mask_folders(frames: str) -> list[str]:
    """Lists the mask folders for a folder of videos: `Annotations/480p` for `JPEGImages/480p`."""
    top, found, below = frames.rpartition(f"/{FRAMES}")
    if not found:
        return []
    inner = below.partition("/")[2]
    names = [name for name in subfolders(top) if name.startswith(MASKS)]
    return [files.join(top, f"{name}/{inner}") for name in sorted(names)]
