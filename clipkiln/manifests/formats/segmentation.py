"""Reads the layouts of DAVIS, YouTube-VOS, YouTube-VIS, CVAT, SA-V and SA-1B."""

from collections.abc import Iterator
from dataclasses import dataclass

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.files.listing import subfolders, walk
from clipkiln.manifests import media, splits
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.mask_places import CVAT_MASKS, FRAMES, MASKS, find_masks
from clipkiln.manifests.tabular import jsons
from clipkiln.records import Record

_JSON_ENDINGS = ("_manual.json", ".json", "_auto.json")


def _is_dataset(folders: list[str]) -> bool:
    starts = (FRAMES, (MASKS, *CVAT_MASKS))
    return all(any(name.startswith(start) for name in folders) for start in starts)


@dataclass(frozen=True)
class Segmentation:
    """Reads videos that have masks; `single_object` makes a record of each object folder."""

    single_object: bool = False

    def detect(self, manifest: Manifest) -> bool:
        return not manifest.is_file and _is_dataset(subfolders(manifest.path))

    def read(self, manifest: Manifest) -> Entries:
        base = manifest.path.rstrip("/")
        inside = subfolders(base)
        instances = manifest if manifest.is_file else manifest.other(f"{base}/instances.json")
        if not _is_dataset(inside) and YouTubeVis().detect(instances):
            yield from YouTubeVis().read(instances)
            return
        if manifest.is_file:
            raise UsageError(f"{manifest.name} is not a folder. To read a table, set format=null")
        if CVAT_MASKS[0] in inside and not _is_dataset(inside):
            raise UsageError(f"{manifest.name} has no frames. Export it with 'Save images' on.")
        for line, path in enumerate(self._sources(manifest, base), 1):
            source = path[len(base) :].strip("/") or files.name(path)
            split = next(filter(None, map(splits.of_folder, source.split("/")[:-1])), None)
            masks = find_masks(path, None) if self.single_object else None
            objects = [name for name in subfolders(masks) if name.isdecimal()] if masks else []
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
        for folder, names in walk(base, manifest.note):
            if any(f"/{name}" in folder[len(base) :] for name in (MASKS, *CVAT_MASKS)):
                continue
            annotated = self._annotated(names)
            if media.frame_names(names) and not annotated:
                yield folder
            elif not any(name.startswith(FRAMES) for name in subfolders(folder)) or annotated:
                # A video beside a JPEGImages folder is only that folder's original.
                sources = [name for name in names if _is_video(name) or name in annotated]
                yield from (files.join(folder, name) for name in sources)

    def _annotated(self, names: list[str]) -> set[str]:
        """The videos that have SA-V's JSON beside them, and the images that have SA-1B's."""
        present = set(names)
        sources = (name for name in names if media.suffix(name) in media.MEDIA_SUFFIXES)
        return {
            name for name in sources if any(media.stem(name) + e in present for e in _JSON_ENDINGS)
        }


def _is_video(name: str) -> bool:
    return media.suffix(name) in media.VIDEO_SUFFIXES


class YouTubeVis:
    """Reads YouTube-VIS's JSON as a record for each frame folder, with the file as its masks."""

    def detect(self, manifest: Manifest) -> bool:
        shape = manifest.once(jsons.outline)
        videos = shape.members.get("videos") if shape else None
        return isinstance(videos, list) and any(_frame_folder(video) for video in videos)

    def read(self, manifest: Manifest) -> Entries:
        split = media.stem(manifest.path).removesuffix(".json")
        folders = (FRAMES, f"{split}/{FRAMES}", split, "")
        for line, _, video in jsons.entries(manifest, "videos"):
            if source := _frame_folder(video):
                paths = [manifest.locate(f"{folder or '.'}/{source}") for folder in folders]
                path = next(filter(manifest.locator.has, paths), paths[0])
                yield Record(source=source, path=path, line=line, files={"tracks": manifest.path})
            else:
                error = BadInput("no_path", "The video has no file_names. List its frames.")
                yield manifest.reject(line, "", error)


def _frame_folder(video: object) -> str:
    match video:
        case {"file_names": [str(first), *_]}:
            return first.rpartition("/")[0]
    return ""
