"""Finds the captions of a folder's videos: beside each, in a sister folder, or in one table."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError, UsageError
from clipkiln.files.urls import split_query
from clipkiln.manifests import media
from clipkiln.manifests.formats.caption_files import TEXTS, TRIED, CaptionFiles
from clipkiln.manifests.formats.cutlists import CutList
from clipkiln.manifests.formats.tables import AnyTable
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import ScanOptions, pasteable
from clipkiln.manifests.roles import lookalikes
from clipkiln.manifests.tabular import columns
from clipkiln.manifests.tabular.grid import Row
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.records import Record, record_span

_TEXTS = (*TEXTS, ".TXT", ".caption.txt")
_JSONS = (".json", ".info.json", ".meta.json", ".metadata.json")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt")
_USUAL_PLACE = re.compile(r".*?/((captions?|prompts|texts)(?=/)|captions\.json$)", re.IGNORECASE)
_PLAIN_TEXTS = (*TEXTS, ".cap", ".prompt", ".text")


class Captions:
    """Looks up each video's captions, and afterwards reports what was used and what was not."""

    most_rows: int | None = None

    def __init__(self, manifest: Manifest, base: str, paths: list[str], others: list[str]) -> None:
        """`paths` are the sources under the folder `base`, and `others` are its other files."""
        base, paths, others = _bare(base), list(map(_bare, paths)), list(map(_bare, others))
        self._manifest, self._base, self._paths, self._unused = manifest, base, paths, set(others)
        self._folders = {path.rpartition("/")[0] for path in others}
        self._usual: dict[str, set[str]] = defaultdict(set)
        """The tables and folders with usual names for captions, by the folder that holds them."""
        for place in filter(None, (_usual_place(base, path) for path in others)):
            self._usual[files.parent(place)].add(place)
        self._tables: dict[str, dict[str, list[str]]] = {}
        self._origins: dict[str, None] = {}
        self._uncaptioned: list[str] = []
        self._files = CaptionFiles(manifest, others)
        chosen = manifest.options.caption_files
        if chosen and not _is_template(chosen) and not files.exists(chosen):
            raise UsageError(f"caption_files={files.redact(chosen)} does not exist. Check it.")

    def records(self, record: Record, more_media: Row) -> Iterator[Record]:
        """Gives a record its captions, and the columns of the files that are named after it."""
        path, options = _bare(record.path), self._manifest.options
        row = self._files.read(sidecar) if (sidecar := self._beside(path, _JSONS)) else {}
        if sidecar := self._beside(path, (".cls",)):
            row["label"] = self._files.text(sidecar)
        found = self._from(options.caption_files, path) if options.caption_files else None
        if options.columns.get("caption") == "":
            found = []
        elif found is None and (sidecar := self._beside(path, _TEXTS)):
            found = [caption] if (caption := self._files.text(sidecar)) else []
            self._origins["files beside the videos"] = None
        folder, has_own = path, self._files.captions(row)
        while found is None and not has_own and self._usual and len(folder) > len(self._base):
            folder = folder.rpartition("/")[0]
            places = sorted(self._usual.get(folder, ()))
            found = next(filter(None, (self._from(place, path) for place in places)), None)
        if found is None and has_own:
            self._origins["JSON files beside the videos"] = None
        elif found is None and len(self._uncaptioned) < TRIED:
            self._uncaptioned.append(path)
        return self._files.records(record, found, row | more_media)

    @cached_property
    def _shared(self) -> set[str]:
        """The path endings that several sources have, and that so name none of them."""
        counts = Counter(one for path in self._paths for one in _tails(path[len(self._base) :]))
        return {tail for tail, count in counts.items() if count > 1}

    def _from(self, place: str, path: str) -> list[str] | None:
        """Looks where a template says, or in a table or a folder by the end of the video's path."""
        if _is_template(place):
            sidecar = self._filled(place, path)
            self._unused.discard(sidecar)
            found = self._read(self._manifest.locator.spelling(sidecar))
            self._origins.update({files.name(place): None} if found else {})
            return found
        exact = path.removeprefix(files.parent(place) + "/")
        tails = [one for one in _tails(path) if one == exact or one not in self._shared]
        if place not in self._tables and files.is_dir(place):
            named = (f"{place}/{tail}" for tail in tails if tail[:1] != "/")
            answers = (self._read(self._beside(name, _TEXTS + _JSONS)) for name in named)
        else:
            if place not in self._tables:
                self._tables[place] = self._read_table(place)
            names = (name for tail in tails for name in (tail, tail.rpartition(".")[0]))
            answers = (self._tables[place].get(name) for name in names)
        if (found := next((one for one in answers if one is not None), None)) is not None:
            self._unused.discard(place)
            self._origins[files.name(place)] = None
        return found

    def _read_table(self, path: str) -> dict[str, list[str]]:
        """Reads the captions of each name in a table. One that was not asked for may be unfit."""
        manifest = self._manifest
        options = replace(manifest.options, captions="each", format=None, classes="")
        found, is_timed = defaultdict(list), False
        try:
            entries = AnyTable("").read(Manifest(path, options, locator=manifest.locator))
            for entry in islice(entries, self.most_rows):
                if not isinstance(entry, Record):
                    manifest.note(f"some captions are skipped, as {files.name(path)} has bad rows.")
                elif entry.caption:
                    is_timed |= any(record_span(entry))
                    found[entry.source.replace("\\", "/").removeprefix("./")].append(entry.caption)
        except ClipkilnError as error:
            if options.caption_files:
                raise
            manifest.note(f"{files.name(path)} gives no captions. {error}")
        if is_timed and "span" not in options.columns:
            remedy = pasteable({"input": files.redact(path)})
            manifest.ask(
                f"the times in {files.name(path)} are not used. If the files are cut already, add "
                f"columns.span= to say so. To use them, set {remedy}"
            )
        return found

    def _beside(self, path: str, endings: tuple[str, ...]) -> str | None:
        """Finds the file that is named after `path`, and has the first possible of `endings`."""
        is_file = media.suffix(path) in media.SOURCE_SUFFIXES
        stems = [path, path.rpartition(".")[0]] if is_file else [path]
        stems += [f"{path}/caption"] if path in self._folders else []
        stems += [re.sub(r"(?<=[^/])\.[^/]*$", "", path)] if files.inside(path) else []
        names = (stem + ending for stem in stems for ending in endings)
        found = next(filter(None, map(self._manifest.locator.spelling, names)), None)
        self._unused.discard(found or "")
        return found

    def _read(self, path: str | None) -> list[str] | None:
        return (self._files.captions(self._files.read(path)) or None) if path else None

    def report(self, has_classes: bool) -> None:
        manifest = self._manifest
        manifest.explain({"caption": " and ".join(self._origins)} if self._origins else {})
        if not self._files.ask() and "caption" not in manifest.options.columns:
            self._suggest()
        tables = (path for path in self._unused if media.suffix(path) in (*_TABLES[:-1], ".edl"))
        for path in sorted(path for path in tables if files.parent(path) == self._base)[:TRIED]:
            if not manifest.options.format and self._says_more(path, has_classes):
                manifest.ask(
                    f"{files.name(path)} has times, labels or splits for these videos. To ignore "
                    f"it, add format=folder. To use it, set {pasteable({'input': path})}"
                )
        if spare := [path for path in self._unused if media.suffix(path) in TEXTS]:
            manifest.note(
                f"{len(spare)} caption files have no video or image of the same name, "
                f"such as {min(spare)}."
            )

    def _says_more(self, path: str, has_classes: bool) -> bool:
        table = Manifest(path, ScanOptions(), locator=self._manifest.locator)
        with suppress(ClipkilnError, OSError):
            reader = CutList() if CutList().detect(table) else AnyTable("")
            return any(
                (any(record_span(row)) or row.split or (row.labels and not has_classes))
                for row in islice(reader.read(table), 100)
                if isinstance(row, Record) and row.path in self._paths
            )
        return False

    def _suggest(self) -> None:
        manifest = self._manifest
        for place in islice(self._places(), TRIED) if self._uncaptioned else ():
            with suppress(ClipkilnError, BadInput, OSError):
                if settings := self._settings_for(place):
                    named = {self._filled(place, path) for path in self._paths}
                    self._unused = {p for p in self._unused - named if files.parent(p) != place}
                    (manifest.ask if manifest.purpose.captions else manifest.note)(
                        f"{files.name(place)} seems to caption these videos. To go without, "
                        f"add columns.caption= instead. To use it, set {pasteable(settings)}"
                    )
                    return

    def _places(self) -> Iterator[str]:
        """Yields the templates, tables and folders that might hold captions."""
        yield from sorted({files.parent(one) for one in self._unused} - {self._base})[: TRIED // 2]
        yield from sorted(one for one in self._unused if media.suffix(one) in _TABLES)[:5]
        yield from self._templates(self._uncaptioned[0])
        if not files.is_url(self._base) and not self._manifest.is_file:
            top, folders, names = next(files.walk(files.parent(self._base)), ("", [], []))
            likely = filter(lookalikes.CAPTION_NAME.search, sorted(folders + names))
            yield from (files.join(top, name) for name in likely)

    def _templates(self, video: str) -> Iterator[str]:
        """Yields a template for each unused text that is named after `video`, or alone with it."""
        folder, stem = files.parent(video), media.stem(video)
        is_alone = [files.parent(one) for one in self._paths].count(folder) == 1
        for name in sorted(files.name(one) for one in self._unused if files.parent(one) == folder):
            if media.suffix(name) in _PLAIN_TEXTS and (stem in name or is_alone):
                yield f"{self._base}/{{folder}}/{name.replace(stem, '{name}', 1)}"

    def _filled(self, template: str, video: str) -> str:
        folder = files.parent(video)[len(self._base) :].strip("/")
        filled = template.replace("{folder}/", folder and f"{folder}/")
        return filled.replace("{name}", media.stem(video))

    def _settings_for(self, place: str) -> dict[str, str]:
        """Tries `place` on some videos without captions, and returns the settings that work."""
        settings, options = {"caption_files": files.redact(place)}, self._manifest.options
        quiet = Manifest(
            place, replace(options, caption_files=None), locator=self._manifest.locator
        )
        if not _is_template(place) and (table := open_table(quiet)):
            key = lookalikes.caption(lookalikes.values(table.sample))
            if key and not columns.usual("caption", table.columns):
                settings["columns.caption"] = key
                quiet.options = replace(quiet.options, columns={**options.columns, "caption": key})
        trial = Captions(quiet, self._base, self._paths, [])
        trial.most_rows = 10_000
        return settings if any(trial._from(place, one) for one in self._uncaptioned) else {}


def _bare(path: str) -> str:
    return split_query(files.redact(path))[0]


def _is_template(place: str) -> bool:
    return "{folder}" in place or "{name}" in place


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _usual_place(base: str, path: str) -> str | None:
    """Returns the table or folder with a usual name for captions that is or holds `path`."""
    match = _USUAL_PLACE.match(path, len(base))
    return match and path[: match.end()]
