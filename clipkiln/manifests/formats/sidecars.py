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
from clipkiln.manifests import media, text
from clipkiln.manifests.formats.tables import AnyTable
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.roles import lookalikes
from clipkiln.manifests.tabular import cells, columns
from clipkiln.manifests.tabular.opening import open_table
from clipkiln.records import Record

TEXTS = (".txt", ".caption")

_BESIDE = ((*TEXTS, ".TXT"), (".json", ".info.json"))
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".txt")
_USUAL_PLACE = re.compile(r".*?/((captions?|prompts|texts)(?=/)|captions\.json$)", re.IGNORECASE)
_TRIED = 20
"""How many videos, and how many places, are tried when looking for unused captions."""


class Captions:
    """Looks up each video's captions, and afterwards reports what was used and what was not."""

    most_rows: int | None = None

    def __init__(self, manifest: Manifest, base: str, paths: list[str], others: list[str]) -> None:
        """`paths` are the sources under the folder `base`, and `others` are its other files."""
        self._manifest, self._base, self._paths, self._unused = manifest, base, paths, set(others)
        self._others = others
        self._folders = {path.rpartition("/")[0] for path in others}
        self._usual: dict[str, set[str]] = defaultdict(set)
        """The tables and folders with usual names for captions, by the folder that holds them."""
        for place in filter(None, (_usual_place(base, path) for path in others)):
            self._usual[files.parent(place)].add(place)
        self._tables: dict[str, dict[str, list[str]]] = {}
        self._origins: dict[str, None] = {}
        self._uncaptioned: list[str] = []
        self._objects: list[dict[str, object]] = []
        """The first JSON files beside videos that gave no caption."""
        chosen = manifest.options.caption_files
        if chosen and not files.exists(chosen):
            raise UsageError(f"caption_files={files.redact(chosen)} does not exist. Check it.")

    def of(self, path: str) -> list[str]:
        path = files.redact(path)
        chosen = self._manifest.options.caption_files
        if self._manifest.options.columns.get("caption") == "":
            return []
        found = self._from(chosen, path) if chosen else None
        if found is None and (found := self._beside(path)) is not None:
            self._origins["files beside the videos"] = None
        folder = path
        while found is None and self._usual and len(folder) > len(self._base):
            folder = folder.rpartition("/")[0]
            places = sorted(self._usual.get(folder, ()))
            found = next(filter(None, (self._from(place, path) for place in places)), None)
        if found is None and len(self._uncaptioned) < _TRIED:
            self._uncaptioned.append(path)
        return found or []

    @cached_property
    def _shared(self) -> set[str]:
        """The path endings that several sources have, and that so name none of them."""
        counts = Counter(one for path in self._paths for one in _tails(path[len(self._base) :]))
        return {tail for tail, count in counts.items() if count > 1}

    def _from(self, place: str, path: str) -> list[str] | None:
        """Looks in a table or a folder, by as much of the end of the video's path as matches."""
        exact = path.removeprefix(files.parent(place) + "/")
        tails = [one for one in _tails(path) if one == exact or one not in self._shared]
        if place not in self._tables and files.is_dir(place):
            answers = (self._beside(f"{place}/{tail}") for tail in tails if tail[:1] != "/")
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
        found = defaultdict(list)
        try:
            entries = AnyTable("").read(Manifest(path, options, locator=manifest.locator))
            for entry in islice(entries, self.most_rows):
                if not isinstance(entry, Record):
                    manifest.note(f"some captions are skipped, as {files.name(path)} has bad rows.")
                elif entry.caption:
                    found[entry.source.replace("\\", "/").removeprefix("./")].append(entry.caption)
        except ClipkilnError as error:
            if options.caption_files:
                raise
            manifest.note(f"{files.name(path)} gives no captions. {error}")
        return found

    def _beside(self, path: str) -> list[str] | None:
        """Reads the caption file that is named after `path`; returns None if there is none."""
        is_file = media.suffix(path) in media.SOURCE_SUFFIXES
        stems = [path, path.rpartition(".")[0]] if is_file else [path]
        stems += [f"{path}/caption"] if path in self._folders else []
        names = (stem + end for endings in _BESIDE for stem in stems for end in endings)
        for sidecar in filter(None, map(self._manifest.locator.spelling, names)):
            self._unused.discard(sidecar)
            if found := self._json(sidecar) if sidecar.endswith(".json") else [self._text(sidecar)]:
                return [caption for caption in found if caption]
        return None

    def _text(self, sidecar: str) -> str:
        try:
            encoding = self._manifest.options.encoding or self._encoding(sidecar)
            with text.open_text(sidecar, encoding) as stream:
                caption = stream.read(text.MAX_CELL + 1)
        except (OSError, ClipkilnError) as error:
            raise BadInput("bad_caption", f"The caption cannot be read: {error}") from None
        if len(caption) > text.MAX_CELL:
            raise cells.too_long()
        return caption.lstrip("\ufeff").strip()

    def _encoding(self, sidecar: str) -> str:
        if (own := text.guess_encoding(sidecar)).startswith("utf"):
            return own
        encoding = text.confirmed(sidecar, self._code_page or own)
        self._manifest.note(
            "captions that are not UTF-8 are read as Windows-1252. If accents look wrong, set "
            "encoding=."
        )
        return encoding

    @cached_property
    def _code_page(self) -> str | None:
        """The encoding of the captions that are not Unicode. One alone is too short to show it."""
        found = []
        for path in self._others:
            with suppress(OSError):
                if media.suffix(path) in TEXTS and text.guess_encoding(path)[:3] != "utf":
                    found.append(path)
            if len(found) == _TRIED:
                break
        return text.guess_encoding(*found) if found else None

    def _json(self, sidecar: str) -> list[str]:
        """Reads the caption in a JSON file. Such files often hold other things, and never fail."""
        with suppress(BadInput):
            row = cells.nested(self._text(sidecar))
            if not isinstance(row, dict):
                return cells.captions(row) if isinstance(row, list) else []
            # In a downloader's .info.json, the description is about the upload.
            usual = [] if sidecar.endswith(".info.json") else columns.usual("caption", row)
            choice = self._manifest.options.columns.get("caption") or next(iter(usual), "")
            with suppress(BadInput):
                if choice and (found := cells.captions(columns.getter(choice, row)(row))):
                    return found
            if len(self._objects) < _TRIED:
                self._objects.append(row)
        return []

    def report(self) -> None:
        manifest = self._manifest
        manifest.explain({"caption": " and ".join(self._origins)} if self._origins else {})
        if "caption" not in manifest.options.columns or manifest.options.caption_files:
            self._suggest()
        tables = [one for one in self._unused if files.parent(one) == self._base]
        for path in sorted(one for one in tables if media.suffix(one) in _TABLES[:-1])[:_TRIED]:
            manifest.note(f"{files.name(path)} is not read. It could be the input instead.")
        if spare := [path for path in self._unused if media.suffix(path) in TEXTS]:
            manifest.note(
                f"{len(spare)} caption files have no video or image of the same name, "
                f"such as {files.redact(min(spare))}."
            )

    def _suggest(self) -> None:
        if key := lookalikes.caption(lookalikes.values(self._objects)):
            remedy = pasteable({"columns.caption": key})
            self._manifest.note(f"the JSON files beside the videos hold sentences. Set {remedy}")
            return
        for place in islice(self._places(), _TRIED) if self._uncaptioned else ():
            with suppress(ClipkilnError, BadInput, OSError):
                if settings := self._settings_for(place):
                    self._unused.discard(place)
                    self._manifest.note(
                        f"{files.name(place)} is not used, but seems to hold captions of these "
                        f"videos. To use it, set {pasteable(settings)}"
                    )
                    return

    def _places(self) -> Iterator[str]:
        """Yields the tables and folders in the input, and beside it, that might hold captions."""
        yield from sorted({files.parent(one) for one in self._unused} - {self._base})[: _TRIED // 2]
        yield from sorted(one for one in self._unused if media.suffix(one) in _TABLES)[:5]
        if not files.is_url(self._base) and not self._manifest.is_file:
            top, folders, names = next(files.walk(files.parent(self._base)), ("", [], []))
            likely = filter(lookalikes.CAPTION_NAME.search, sorted(folders + names))
            yield from (files.join(top, name) for name in likely)

    def _settings_for(self, place: str) -> dict[str, str]:
        """Tries `place` on some videos without captions, and returns the settings that work."""
        settings, options = {"caption_files": files.redact(place)}, self._manifest.options
        quiet = Manifest(
            place, replace(options, caption_files=None), locator=self._manifest.locator
        )
        if table := open_table(quiet):
            key = lookalikes.caption(lookalikes.values(table.sample))
            if key and not columns.usual("caption", table.columns):
                settings["columns.caption"] = key
                quiet.options = replace(quiet.options, columns={**options.columns, "caption": key})
        trial = Captions(quiet, self._base, self._paths, [])
        trial.most_rows = 10_000
        return settings if any(trial._from(place, one) for one in self._uncaptioned) else {}


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _usual_place(base: str, path: str) -> str | None:
    """Returns the table or folder with a usual name for captions that is or holds `path`."""
    match = _USUAL_PLACE.match(path, len(base))
    return match and path[: match.end()]
