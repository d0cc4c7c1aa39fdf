"""Folders, globs and single files, with sidecar captions and a class per folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.files.urls import is_web
from clipkiln.manifests import media
from clipkiln.manifests.formats.caption_files import TEXTS
from clipkiln.manifests.formats.sidecars import Captions
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.media import SPLITS
from clipkiln.manifests.roles import classes
from clipkiln.manifests.roles.rows import with_captions
from clipkiln.manifests.tabular import cells
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.records import Record

_NOT_CLASSES = SPLITS | {"videos", "video", "clips", "images", "frames", "rawframes", "data"}
_SHARD = re.compile(r"[0-9]{5,6}(_[0-9]{5,6})?|(shard|part|chunk)[-_]?[0-9]+")
_MAGIC = re.compile(r"[*?\[]")


def is_glob(path: str) -> bool:
    return not is_web(path) and _MAGIC.search(path) is not None and not files.exists(path)


def _base(pattern: str) -> str:
    """The longest leading part of `pattern` that is a folder."""
    base = pattern.rpartition("/")[0]
    while _MAGIC.search(base) and not files.is_dir(base):
        base = base.rpartition("/")[0]
    return base


def matches(pattern: str) -> list[str]:
    """Lists the matches of a glob, except hidden ones and those in another match or a dataset."""
    base = _base(pattern)
    escaped = _MAGIC.sub(r"[\g<0>]", base) + pattern[len(base) :]
    found = {path.rstrip("/") for path in files.glob(escaped)}
    ignored: dict[str, bool] = {}

    def is_ignored(folder: str) -> bool:
        if folder not in ignored:
            ignored[folder] = folder in found or (
                len(folder) > len(base)
                and (
                    media.is_hidden(files.name(folder))
                    or files.exists(f"{folder}/.clipkiln")
                    or is_ignored(folder.rpartition("/")[0])
                )
            )
        return ignored[folder]

    visible = (path for path in found if not media.is_hidden(files.name(path)))
    return sorted((p for p in visible if not is_ignored(p.rpartition("/")[0])), key=media.natural)


def subfolders(path: str) -> list[str]:
    _, names, _ = next(iter(files.walk(path)), ("", [], []))
    return sorted(name for name in names if not media.is_hidden(name))


def walk(manifest: Manifest, top: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with its visible files, in natural order, skipping datasets and loops."""
    above: list[tuple[str, str]] = []
    for folder, folders, names in files.walk(top):
        while above and not folder.startswith(above[-1][0].rstrip("/") + "/"):
            above.pop()
        real = folder if files.is_url(folder) else os.path.realpath(folder)
        if ".clipkiln" in names or any(real == seen for _, seen in above):
            folders.clear()
            continue
        above.append((folder, real))
        folders[:] = sorted((n for n in folders if not media.is_hidden(n)), key=media.natural)
        for name in () if files.is_url(folder) else folders:
            if not os.access(path := files.join(folder, name), os.R_OK | os.X_OK):
                manifest.note(f"{path} is skipped, as you have no permission to read it.")
        yield folder, sorted((n for n in names if not media.is_hidden(n)), key=media.natural)


@dataclass(frozen=True)
class Folder:
    """Reads a folder. Its images are `frames` of one clip, `stills`, or judged by name (`auto`)."""

    images: str = "auto"

    def detect(self, manifest: Manifest) -> bool:
        if manifest.is_file and manifest.suffix == ".pkl":
            return manifest.once(open_table) is None
        return not manifest.is_file or manifest.suffix in media.MEDIA_SUFFIXES

    def read(self, manifest: Manifest) -> Entries:
        if manifest.is_file and not self.detect(manifest):
            raise UsageError(f"{manifest.name} is not a folder, a video or an image.")
        if is_glob(manifest.path):
            base, tops = _base(manifest.path), matches(manifest.path)
        else:
            base = files.parent(manifest.path) if manifest.is_file else manifest.path.rstrip("/")
            tops = [manifest.path]
        others: list[str] = []
        paths = [path for top in tops for path in self._sources(manifest, top, others)]
        paths = paths or [path for path in others if media.suffix(path) == ".pkl"]
        sources = [files.redact(one)[len(files.redact(base)) :].strip("/") or "." for one in paths]
        level = _class_level(manifest, {source.rpartition("/")[0] for source in sources})
        captions = Captions(manifest, base, paths, others)
        for line, (source, path) in enumerate(zip(sources, paths, strict=True), 1):
            folders = source.split("/")[:-1]
            try:
                record = Record(
                    source=source,
                    path=path,
                    manifest=manifest.name,
                    line=line,
                    labels=classes.named(
                        manifest, _class_folders(source.rpartition("/")[0])[level]
                    ),
                    split=next((name for name in folders if name.lower() in SPLITS), None),
                )
                yield from with_captions(manifest, record, captions.of(path))
            except BadInput as error:
                yield manifest.reject(line, source, error)
        captions.report()

    def _sources(self, manifest: Manifest, top: str, others: list[str]) -> Iterator[str]:
        """Yields the videos, stills and frame folders at `top`. Other files go into `others`."""
        if not files.is_dir(top):
            if media.suffix(top) in media.MEDIA_SUFFIXES:
                yield top
            else:
                others.append(top)
            return
        for folder, names in walk(manifest, top):
            sources = [name for name in names if media.suffix(name) in media.MEDIA_SUFFIXES]
            others += [files.join(folder, name) for name in sorted({*names} - {*sources})]
            if self._is_clip(folder, sources, [one for one in names if media.suffix(one) in TEXTS]):
                if self.images == "auto":
                    manifest.note(
                        "each folder of numbered images is one clip; format=images reads stills."
                    )
                yield folder
                sources = [name for name in sources if media.suffix(name) in media.VIDEO_SUFFIXES]
            yield from (files.join(folder, name) for name in sources)

    def _is_clip(self, folder: str, sources: list[str], sidecars: list[str]) -> bool:
        frames = media.frame_names(sources)
        if self.images != "auto":
            return self.images == "frames" and bool(frames)
        stems = {name.rpartition(".")[0] for name in frames}
        shapes = {re.sub(r"[0-9]+(?=[^0-9]*$)", "/", stem) for stem in stems}
        # A video or a caption named like an image makes that image a thumbnail or a still.
        others = {name.rpartition(".")[0] for name in {*sources, *sidecars}.difference(frames)}
        is_numbered = len(stems) > 1 and len(shapes) == 1 and others.isdisjoint({*stems, *frames})
        return is_numbered and not media.is_animated(files.join(folder, frames[0]))


def _class_folders(folder: str) -> tuple[str, ...]:
    names = (name for name in folder.split("/") if name and name.lower() not in _NOT_CLASSES)
    return tuple(map(cells.class_name, names))


def _class_level(manifest: Manifest, folders: set[str]) -> slice:
    """Picks the level of folders that gives the classes, passing over wrappers and shards."""
    chosen = manifest.options.columns.get("label")
    if chosen == "" or (chosen and chosen.isdecimal()):
        return slice(max(int(chosen or 0) - 1, 0), int(chosen or 0))
    chains = [chain for chain in map(_class_folders, folders) if chain]
    level = 0
    for depth in range(min(map(len, chains), default=0)):
        if len({chain[depth] for chain in chains}) > 1:
            level = depth
            break
    names = sorted({chain[level] for chain in chains})
    if names and all(map(_SHARD.fullmatch, names)):
        manifest.note(
            f"folders such as {names[0]}/ are taken for shards. If they are classes, set "
            f"columns.label={level + 1}"
        )
        return slice(0)
    if names:
        manifest.explain({"label": f"folders such as {'/'.join(min(chains)[: level + 1])}/"})
    return slice(level, level + 1)
