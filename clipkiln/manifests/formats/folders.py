"""Folders, archives, globs and single files, with sidecar captions and a class per folder."""

import re
from dataclasses import dataclass, field, replace

from clipkiln import files
from clipkiln.errors import BadInput, UsageError
from clipkiln.files import listing
from clipkiln.files.urls import split_query
from clipkiln.manifests import media, splits
from clipkiln.manifests.formats.sidecars import Captions
from clipkiln.manifests.formats.tables import AnyTable
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.roles import classes
from clipkiln.manifests.tabular import cells, sheets
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.records import Record

_NOT_CLASSES = re.compile(r"videos?|clips|images|frames|rawframes|data|.*\.(tar|zip)", re.I)
_SHARD = re.compile(r"[0-9]{5,6}(_[0-9]{5,6})?|(shard|part|chunk)[-_]?[0-9]+")


@dataclass
class _Contents:
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each video, still or frame folder, with the other media of its sample by column."""
    archives: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Folder:
    """Reads a folder. Its images are `frames` of one clip, `stills`, or judged (`auto`)."""

    images: str = "auto"

    def detect(self, manifest: Manifest) -> bool:
        if manifest.is_file and manifest.suffix == ".pkl":
            return manifest.once(open_table) is None
        return not manifest.is_file or manifest.suffix in media.MEDIA_SUFFIXES

    def read(self, manifest: Manifest) -> Entries:
        if manifest.is_file and not self.detect(manifest):
            raise UsageError(f"{manifest.name} is not a folder, a video or an image.")
        base, found = manifest.top, self._contents(manifest)
        paths = [*found.sources] or [path for path in found.others if media.suffix(path) == ".pkl"]
        sources = [_relative(path, base) for path in paths]
        level = _class_level(manifest, {source.rpartition("/")[0] for source in sources})
        captions = Captions(manifest, base, paths, found.others)
        for line, (source, path) in enumerate(zip(sources, paths, strict=True), 1):
            try:
                folders = _class_folders(source.rpartition("/")[0])[level]
                record = Record(
                    source=source, path=path, manifest=manifest.name, line=line,
                    labels=classes.named(manifest, folders), split=_split(manifest, source),
                )  # fmt: skip
                yield from list(captions.records(record, found.sources.get(path, {})))
            except BadInput as error:
                yield manifest.reject(line, source, error)
        for path in found.archives:
            yield from _from_archive(manifest, path)
        captions.report(has_classes=level != slice(0))

    def _contents(self, manifest: Manifest) -> _Contents:
        found, top = _Contents(), manifest.path
        tops = listing.matches(top) if listing.is_glob(top) else [top]
        if not files.is_web(top) and files.exists(files.join(top, listing.DATASET_MARK)):
            tops = [files.join(top, shard) for shard in classes.dataset_shards(manifest)]
        for top in tops:
            if files.is_dir(top) and not files.is_archive_name(top):
                self._add(manifest, top, found)
            elif media.suffix(top) in media.MEDIA_SUFFIXES:
                found.sources[top] = {}
            else:
                found.others.append(top)
        loose = {files.name(path) for path in found.sources}
        for path in list(found.others):
            if files.is_archive_name(path):
                self._add(manifest, path, inner := _Contents())
                if inner.sources and loose.issuperset(map(files.name, inner.sources)):
                    manifest.note(f"{files.name(path)} is skipped, as it is unpacked already.")
                    continue
                found.sources |= inner.sources
                found.others += inner.others
                found.archives.append(path)
            elif sheets.is_archive(path):
                found.archives.append(path)
        for path in [path for path in found.others if media.is_packed_tar(path)][:1]:
            if not (found.sources or found.archives):
                raise UsageError(media.unpacking_advice(path))
            manifest.note(media.unpacking_advice(path))
        return found

    def _add(self, manifest: Manifest, top: str, found: _Contents) -> None:
        for folder, names in listing.walk(top, manifest.note):
            sources = [name for name in names if media.suffix(name) in media.MEDIA_SUFFIXES]
            others = sorted({*names} - {*sources})
            found.others += [files.join(folder, name) for name in others]
            is_member = files.inside(folder, or_top=True) is not None
            samples = media.samples(sources, others, is_member)
            frames = media.frame_names(list(samples))
            if self.images != "auto":
                is_clip = self.images == "frames" and bool(frames)
            elif is_clip := media.are_frames(folder, frames, others, is_member):
                manifest.note(
                    "each folder of numbered images is a clip; format=images reads stills."
                )
            if is_clip:
                found.sources[folder] = {}
            for name, rest in samples.items():
                if not is_clip or media.suffix(name) in media.VIDEO_SUFFIXES:
                    more = {column: files.join(folder, other) for column, other in rest.items()}
                    found.sources[files.join(folder, name)] = more


def _from_archive(manifest: Manifest, path: str) -> Entries:
    """Yields what is wrong with an archive as a whole, or else a Parquet file's rows."""
    name, top = _relative(path, manifest.top), files.inside(path, or_top=True)
    faults = top.archive.faults() if top else []
    for fault in faults:
        yield manifest.reject(0, name, BadInput("bad_archive", f"{name} {fault}."))
    for entry in () if faults or files.is_dir(path) else AnyTable("").read(manifest.other(path)):
        if isinstance(entry, Record):
            source = _relative(entry.path, manifest.top) if files.inside(entry.path) else ""
            split = entry.split or _split(manifest, f"{name}/")
            entry = replace(entry, source=source or entry.source, split=split)
        yield entry


def _relative(path: str, base: str) -> str:
    shown = split_query(path)[0] if files.inside(path, or_top=True) else path
    return files.redact(shown)[len(files.redact(base)) :].strip("/") or "."


def _split(manifest: Manifest, source: str) -> str | None:
    for name in source.split("/")[:-1]:
        if files.is_archive_name(name) or name.endswith(".parquet"):
            split = splits.of_file(name) if manifest.purpose.names_give_splits else None
        else:
            split = splits.of_folder(name)
        if split:
            return split
    return None


def _class_folders(folder: str) -> tuple[str, ...]:
    names = (name for name in folder.split("/") if name and not _NOT_CLASSES.fullmatch(name))
    is_shard = re.fullmatch(r"shards/[0-9a-f]{32}\.tar", folder)
    return tuple(cells.class_name(n) for n in names if not (is_shard or splits.of_folder(n)))


def _class_level(manifest: Manifest, folders: set[str]) -> slice:
    """Picks the level of folders that gives the classes, passing over wrappers and shards."""
    chosen = manifest.options.columns.get("label")
    if chosen == "" or (chosen and chosen.isdecimal()):
        return slice(max(int(chosen or 0) - 1, 0), int(chosen or 0))
    chains = [chain for chain in map(_class_folders, folders) if chain]
    depths = range(min(map(len, chains), default=0))
    level = next((depth for depth in depths if len({chain[depth] for chain in chains}) > 1), 0)
    names = sorted({chain[level] for chain in chains})
    if names and all(map(_SHARD.fullmatch, names)):
        manifest.note(
            f"folders such as {names[0]}/ are taken for shards. If they are classes, set "
            f"columns.label={level + 1}"
        )
    # An archive's only folder is what was packed, and no class.
    elif names[1:] or (names and not any(map(files.is_archive_name, min(folders).split("/")))):
        manifest.explain({"label": f"folders such as {'/'.join(min(chains)[: level + 1])}/"})
        return slice(level, level + 1)
    return slice(0)
