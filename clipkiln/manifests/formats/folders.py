"""Folders, globs and single files, with sidecar captions and a class per folder."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.files.urls import is_web
from clipkiln.manifests import media, text
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.tabular import cells, classes
from clipkiln.records import Record

SPLITS = frozenset({"train", "training", "val", "valid", "validation", "dev", "test", "testing"})

_NOT_CLASSES = frozenset({"videos", "video", "clips", "images", "frames", "rawframes", "data"})
_SIDECARS = (".txt", ".caption")
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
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
        return not manifest.is_file or manifest.suffix in media.MEDIA_SUFFIXES

    def read(self, manifest: Manifest) -> Entries:
        if manifest.is_file and not self.detect(manifest):
            raise UsageError(f"{manifest.name} is not a folder, a video or an image.")
        if is_glob(manifest.path):
            base, tops = _base(manifest.path), matches(manifest.path)
        else:
            base = files.parent(manifest.path) if manifest.is_file else manifest.path.rstrip("/")
            tops = [manifest.path]
        reading = _Reading(manifest, base)
        for top in tops:
            if media.suffix(top) in media.MEDIA_SUFFIXES and not files.is_dir(top):
                yield from reading.entry(top)
            elif files.is_dir(top):
                yield from self._tree(reading, top)
            elif media.suffix(top) in _TABLES:
                manifest.note(f"{files.name(top)} is not read. Give it as an input of its own.")
        if reading.spare:
            manifest.note(
                f"{len(reading.spare)} caption files have no video or image of the same name, "
                f"such as {files.redact(min(reading.spare))}."
            )

    def _tree(self, reading: "_Reading", top: str) -> Entries:
        for folder, names in walk(reading.manifest, top):
            sidecars = [name for name in names if media.suffix(name) in _SIDECARS]
            reading.spare.update(files.join(folder, name) for name in sidecars)
            for name in names if folder == reading.base else ():
                if media.suffix(name) in _TABLES:
                    reading.manifest.note(f"{name} is not read. To use it, give it as the input.")
            sources = [name for name in names if media.suffix(name) in media.MEDIA_SUFFIXES]
            if self._is_clip(sources, sidecars):
                if self.images == "auto":
                    reading.manifest.note(
                        "each folder of numbered images is one clip; format=images reads stills."
                    )
                yield from reading.entry(folder, is_folder=True)
                sources = [name for name in sources if media.suffix(name) in media.VIDEO_SUFFIXES]
            for name in sources:
                yield from reading.entry(files.join(folder, name))

    def _is_clip(self, sources: list[str], sidecars: list[str]) -> bool:
        frames = media.frame_names(sources)
        if self.images != "auto":
            return self.images == "frames" and bool(frames)
        stems = {name.rpartition(".")[0] for name in frames}
        shapes = {re.sub(r"[0-9]+(?=[^0-9]*$)", "/", stem) for stem in stems}
        # A video or a caption named like an image makes that image a thumbnail or a still.
        others = {name.rpartition(".")[0] for name in {*sources, *sidecars}.difference(frames)}
        return len(stems) > 1 and len(shapes) == 1 and others.isdisjoint({*stems, *frames})


@dataclass
class _Reading:
    manifest: Manifest
    base: str
    spare: set[str] = field(default_factory=set)
    """The caption files that no video or image has been matched to yet."""
    count: int = 0

    def entry(self, path: str, is_folder: bool = False) -> Entries:
        self.count += 1
        source = files.redact(path)[len(files.redact(self.base)) :].strip("/") or "."
        folders = source.split("/")[:-1]
        names = [name for name in folders if name.lower() not in SPLITS | _NOT_CLASSES]
        try:
            labels = tuple(map(cells.class_name, names[:1]))
            yield Record(
                source=source,
                path=path,
                manifest=self.manifest.name,
                line=self.count,
                caption=self._caption(path, is_folder),
                labels=classes.named(self.manifest, labels),
                split=next((name for name in folders if name.lower() in SPLITS), None),
            )
        except BadInput as error:
            yield self.manifest.reject(self.count, source, error)

    def _caption(self, path: str, is_folder: bool) -> str | None:
        path = files.redact(path)
        stems = [path, f"{path}/caption"] if is_folder else [path, path.rpartition(".")[0]]
        for stem in stems:
            for ending in (*_SIDECARS, ".TXT"):
                if sidecar := self.manifest.locator.spelling(stem + ending):
                    self.spare.discard(sidecar)
                    return self._read(sidecar)
        return None

    def _read(self, sidecar: str) -> str | None:
        try:
            encoding = self.manifest.options.encoding or text.detect_encoding(sidecar)
            with text.open_text(sidecar, encoding) as stream:
                caption = stream.read(text.MAX_CELL + 1)
        except (OSError, ClipkilnError) as error:
            raise BadInput("bad_caption", f"The caption cannot be read: {error}") from None
        if encoding == "cp1252" and not self.manifest.options.encoding:
            self.manifest.note("captions that are not UTF-8 are read as Windows-1252.")
        if len(caption) > text.MAX_CELL:
            raise cells.too_long()
        return caption.lstrip("\ufeff").strip() or None
