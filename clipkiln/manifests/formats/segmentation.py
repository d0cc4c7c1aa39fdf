"""Folders in the layouts of DAVIS, YouTube-VOS, SA-V and SA-1B."""

from collections.abc import Iterator
from dataclasses import dataclass

from clipkiln import files
from clipkiln.errors import UsageError
from clipkiln.manifests import media
from clipkiln.manifests.formats.folders import SPLITS, walk
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.records import Record

_FRAMES, _MASKS = "JPEGImages", "Annotations"


def find_masks(path: str, root: str | None) -> str | None:
    """The folder of PNGs or the JSON file that annotates the source at `path`."""
    name = media.stem(path)
    candidates = []
    for folder in [root] if root else [*_mask_folders(path), files.parent(path)]:
        candidates += [files.join(folder, name + end) for end in ("_manual.json", ".json", "")]
    return next((one for one in candidates if one != path and files.exists(one)), None)


def _mask_folders(path: str) -> list[str]:
    """Lists the mask folders for a frame folder: `Annotations/480p` for `JPEGImages/480p/bike`."""
    top, found, below = files.parent(path).rpartition(f"/{_FRAMES}")
    if not found:
        return []
    inner = below.partition("/")[2]
    names = [name for name in _folders(top) if name.startswith(_MASKS)]
    return [files.join(top, f"{name}/{inner}") for name in sorted(names)]


def _folders(path: str) -> list[str]:
    return next((list(folders) for _, folders, _ in files.walk(path)), [])


def _is_dataset(folders: list[str]) -> bool:
    return all(any(name.startswith(start) for name in folders) for start in (_FRAMES, _MASKS))


@dataclass(frozen=True)
class Segmentation:
    """Reads videos that have masks; `single_object` makes a record of each object folder."""

    single_object: bool = False

    def detect(self, manifest: Manifest) -> bool:
        if manifest.is_file or not files.is_dir(manifest.path):
            return False
        for _, folders, _ in files.walk(manifest.path):
            return _is_dataset(folders)
        return False

    def read(self, manifest: Manifest) -> Entries:
        if manifest.is_file:
            raise UsageError(f"{manifest.name} is not a folder. To read a table, set format=null.")
        base = manifest.path.rstrip("/")
        for line, path in enumerate(self._sources(manifest, base), 1):
            source = path[len(base) :].strip("/") or files.name(path)
            split = next((name for name in source.split("/")[:-1] if name in SPLITS), None)
            masks = find_masks(path, None) if self.single_object else None
            objects = [name for name in _folders(masks) if name.isdecimal()] if masks else []
            for name in sorted(objects) or [""]:
                yield Record(
                    source=source,
                    path=path,
                    manifest=manifest.name,
                    line=line,
                    split=split,
                    files={"masks": files.join(masks, name)} if masks and name else {},
                    extra={"object": name} if name else {},
                )

    def _sources(self, manifest: Manifest, base: str) -> Iterator[str]:
        for folder, names in walk(manifest, base):
            if f"/{_MASKS}" in folder[len(base) :]:
                continue
            annotated = self._annotated(names)
            if media.frame_names(names) and not annotated:
                yield folder
            elif not any(name.startswith(_FRAMES) for name in _folders(folder)) or annotated:
                # A video beside a JPEGImages folder is only that folder's original.
                sources = [name for name in names if _is_video(name) or name in annotated]
                yield from (files.join(folder, name) for name in sources)

    def _annotated(self, names: list[str]) -> set[str]:
        """The videos that have SA-V's JSON beside them, and the images that have SA-1B's."""
        present = set(names)
        sources = (name for name in names if media.suffix(name) in media.MEDIA_SUFFIXES)
        endings = ("_manual.json", ".json")
        return {name for name in sources if any(media.stem(name) + e in present for e in endings)}


def _is_video(name: str) -> bool:
    return media.suffix(name) in media.VIDEO_SUFFIXES
