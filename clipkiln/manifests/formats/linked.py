"""Formats of several files: CogVideoX's lists, Open-Sora-Plan's index, Hugging Face folders."""

import re
from dataclasses import replace
from itertools import islice

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.files.listing import is_glob, subfolders
from clipkiln.manifests import splits
from clipkiln.manifests.formats import tables
from clipkiln.manifests.manifest import Entries, Manifest
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.roles.rows import read_rows
from clipkiln.manifests.tabular import cells, columns
from clipkiln.manifests.tabular.delimited import content_lines
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.manifests.text import MAX_CELL
from clipkiln.records import Record

_VIDEOS = re.compile(r"(.*?)(?:videos?|images?)(?:_paths?|_list)?(.*\.txt)", re.IGNORECASE)
_PROMPTS = re.compile(r"(.*?)(?:prompts?|captions?)(.*\.txt)", re.IGNORECASE)
_FOLDER_LISTS = ("videos.txt", "video_paths.txt", "video_path.txt")
_INDEX_LINE = re.compile(r'"?(.+?)"?\s*,\s*"?([^,]+\.(?:jsonl?|pkl))"?')
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def _pair(manifest: Manifest) -> tuple[str, str] | None:
    """Finds the list of videos and the list of prompts that belong to the input."""
    if manifest.is_file:
        folder, own = files.parent(manifest.path), files.name(manifest.path)
        if not (_VIDEOS.fullmatch(own) or _PROMPTS.fullmatch(own)):
            return None
        names = manifest.siblings
    else:
        folder, own = manifest.path, None
        names = next(iter(files.walk(folder)), ("", [], []))[2]
    pairs = [
        (videos.string, prompts.string)
        for videos in filter(None, map(_VIDEOS.fullmatch, names))
        for prompts in filter(None, map(_PROMPTS.fullmatch, names))
        if videos.groups() == prompts.groups()
        and (own in (videos.string, prompts.string) if own else videos.string in _FOLDER_LISTS)
    ]
    # A list of images beside the list of videos holds their first frames.
    pairs = [pair for pair in pairs if "video" in pair[0].lower()] or pairs
    if len(pairs) > 1:
        choices = " or ".join(" with ".join(pair) for pair in pairs)
        raise UsageError(f"{manifest.name} could pair {choices}. Move one of them away.")
    return (files.join(folder, pairs[0][0]), files.join(folder, pairs[0][1])) if pairs else None


class PairedLists:
    """Pairs the lines of `videos.txt` with those of `prompts.txt`."""

    def detect(self, manifest: Manifest) -> bool:
        return manifest.once(_pair) is not None

    def read(self, manifest: Manifest) -> Entries:
        if (pair := manifest.once(_pair)) is None:
            raise UsageError(f"{manifest.name}: videos.txt and prompts.txt must lie side by side.")
        videos, prompts = map(manifest.other, pair)
        manifest.explain({"path": files.name(videos.path), "caption": files.name(prompts.path)})
        video_lines, prompt_lines = videos.lines(), prompts.lines()
        if not _pair_by_position(videos, prompts):
            video_lines = (line for line in video_lines if line[1].strip())
            prompt_lines = (line for line in prompt_lines if line[1].strip())
        for (number, path), (_, prompt) in zip(video_lines, prompt_lines, strict=False):
            source, caption = cells.unquoted(path.strip()), prompt.strip() or None
            try:
                if len(prompt) > MAX_CELL:
                    raise cells.too_long()
                if source:
                    path = videos.locate(source)
                    yield Record(
                        source=source, path=path, manifest=videos.name, line=number, caption=caption
                    )
                elif caption:
                    raise BadInput("no_path", "The line is blank, but has a prompt. Add its video.")
            except BadInput as error:
                yield videos.reject(number, source, error)


def _pair_by_position(videos: Manifest, prompts: Manifest) -> bool:
    """Tells whether blank lines count in pairing, and raises if the lists do not line up."""
    used = [{number for number, line in one.lines() if line.strip()} for one in (videos, prompts)]
    filled, last = [len(numbers) for numbers in used], [max(each, default=0) for each in used]
    first_gap = min(used[0] ^ used[1], default=0)
    if not first_gap or (last[0] == last[1] and filled[0] != filled[1]):
        return True
    if filled[0] == filled[1] and last[0] != last[1]:
        return False
    raise ClipkilnError(
        f"{videos.name}:{first_gap}: its {filled[0]} videos do not line up with the {filled[1]} "
        f"prompts in {files.name(prompts.path)}. Put each prompt on the line of its video."
    )


class AnnotationIndex:
    """Reads Open-Sora-Plan's index, whose lines are `folder,annotations.json`."""

    def detect(self, manifest: Manifest) -> bool:
        if not manifest.is_text or manifest.suffix in (".json", ".jsonl"):
            return False
        first = [line for _, line in islice(content_lines(manifest), 1)]
        return any(map(_INDEX_LINE.fullmatch, first))

    def read(self, manifest: Manifest) -> Entries:
        for number, line in content_lines(manifest):
            if "\0" in line or not (match := _INDEX_LINE.fullmatch(line)):
                error = BadInput("bad_row", "Write the line as `folder,annotations.json`.")
                yield manifest.reject(number, line, error)
                continue
            root, path = map(manifest.locate, match.groups())
            if not files.exists(path):
                raise UsageError(
                    f"{manifest.name}:{number}: {files.redact(path)} does not exist. "
                    "Correct the path, or set root= if it is relative."
                )
            yield from tables.DATASETS["open_sora_plan"].read(manifest.other(path, root=root))


def _metadata(manifest: Manifest) -> list[Manifest]:
    """Finds the metadata tables at the top of a folder, or else in its split folders."""
    if manifest.is_file:
        found = [manifest] if files.name(manifest.path) in _METADATA else []
        return [each for each in found if "filename" in each.once(tables.column_keys)]
    if is_glob(manifest.path) or not files.is_dir(manifest.path):
        return []
    # Repositories on the Hugging Face hub often keep their splits under data/.
    below = subfolders(manifest.path)
    parts = list(filter(splits.of_folder, below))
    if below == ["data"] or (len(below) == 1 and files.is_archive_name(manifest.path)):
        inner = subfolders(files.join(manifest.path, below[0]))
        parts = [f"{below[0]}/{name}" for name in inner if splits.of_folder(name)] or below
    found = []
    for folder in ["", *parts]:
        for name in _METADATA:
            table = manifest.other(files.join(manifest.path, f"{folder or '.'}/{name}"))
            if table.is_file and table.once(tables.column_keys) & set(columns.FILE_COLUMNS):
                found.append(table)
                break
        if found and not folder:
            return found
    for name in parts:
        if found and not any(files.join(manifest.path, name) in one.path for one in found):
            manifest.note(f"{name}/ has no metadata file and is skipped. Give it as an input too.")
    return found


class VideoFolder:
    """Reads a folder that has a metadata table at its top, or in each split's folder."""

    def detect(self, manifest: Manifest) -> bool:
        return bool(manifest.once(_metadata))

    def read(self, manifest: Manifest) -> Entries:
        if not manifest.once(_metadata):
            raise UsageError(f"{manifest.name} has no metadata file with a file_name column.")
        for file in manifest.once(_metadata):
            folder = files.parent(file.path)
            prefix = "" if manifest.is_file else folder[len(manifest.path) :].strip("/")
            table = file.once(open_table)
            for entry in read_rows(file, table, Layout()) if table else ():
                if prefix:  # Splits often reuse each other's file names.
                    entry = replace(entry, source=f"{prefix}/{entry.source}")
                if isinstance(entry, Record) and entry.split is None:
                    named = map(splits.of_folder, entry.source.split("/")[:-1][:2])
                    entry = replace(entry, split=next(filter(None, named), None))
                yield entry
