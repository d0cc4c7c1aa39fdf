"""Reads the files that describe one video: a text of its caption, or a JSON file of columns."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

from clipkiln import files
from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.manifests import media, text
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.roles import advice, lookalikes, rows
from clipkiln.manifests.roles.layout import Layout
from clipkiln.manifests.tabular import cells, columns, times
from clipkiln.manifests.tabular.grid import Row
from clipkiln.records import Record

TEXTS = (".txt", ".caption")
TRIED = 20
"""How many files or places are looked at, to tell what the others are like."""
_PATH = "\0path"


class CaptionFiles:
    def __init__(self, manifest: Manifest, others: list[str]) -> None:
        """`others` are all the files of the folder that are no media."""
        self._manifest, self._others = manifest, others
        self._unclear: list[Row] = []
        # A JSON file describes the video as it is, so its times only say where that came from.
        layouts = (
            Layout({"start": "", "end": ""}, fixed={"path": _PATH} | off)
            for off in ({}, {"caption": ""})
        )
        self._binders = [rows.binder(manifest, layout) for layout in layouts]

    def read(self, path: str) -> Row:
        """Returns a JSON file's columns, or any other file's text as the column `caption`."""
        if not path.endswith(".json"):
            return {"caption": self.text(path)}
        if len(written := self._text(path)) > text.MAX_CELL:  # Such as masks.
            return {}
        if isinstance(row := cells.nested(written), list):
            return {"caption": row} if all(isinstance(item, str) for item in row) else {}
        if not isinstance(row, dict):
            if written.startswith(("{", "[")):
                raise BadInput("bad_row", f"{files.name(path)} is damaged JSON. Repair it.")
            return {}
        if path.endswith(".info.json"):  # A downloader also notes its requests and their cookies.
            kept = (key for key in row if key != "cookies" and not _holds_objects(row[key]))
            # Its description is about the upload.
            return {key.replace("description", "upload_description"): row[key] for key in kept}
        return row

    def captions(self, row: Row) -> list[str]:
        choice = self._manifest.options.columns.get("caption") if "caption" not in row else None
        choice = choice or next(iter(columns.usual("caption", row)), "")
        with suppress(BadInput):
            return cells.captions(columns.getter(choice, row)(row)) if choice else []
        return []

    def records(self, record: Record, captions: list[str] | None, row: Row) -> Iterator[Record]:
        """Adds the columns of `row` to a record. `captions`, unless None, replace the row's own."""
        match row:
            case {"source": str(source), "extra": dict(), "frame_indices": _}:
                # A clipkiln sample is named by its key, since its shard's name may change.
                record = replace(record, source=f"{media.stem(source)}/{files.name(record.path)}")
                captions, row = None, _own_columns(row)
            case {"caption": caption} if captions == [caption]:
                del row["caption"]
        if not row:
            yield from rows.with_captions(self._manifest, record, captions or [])
            return
        # Objects stay columns whatever their names are, and so do labels under a class's folder.
        is_chosen = "label" in self._manifest.options.columns
        outranked = columns.usual("label", row) if record.labels and not is_chosen else []
        names = [key for key in row if key not in outranked and not _holds_objects(row[key])]
        binding = self._binders[captions is not None]((*names, _PATH))
        parts = binding.parts(row | {_PATH: "a.mp4"})
        made = [new for part in parts for new in binding.records(record.line, part)]
        if captions is None and (len(made) > 1 or not made[0].caption):
            self._unclear += [row] if len(self._unclear) < TRIED else []
        for new in made:
            labels, split = new.labels or record.labels, new.split or record.split
            new = replace(new, source=record.source, path=record.path, labels=labels, split=split)
            yield from rows.with_captions(self._manifest, new, captions or [])

    def ask(self) -> bool:
        """Asks about the JSON files' unused captions and times. Returns whether it has."""
        found, chosen = lookalikes.values(self._unclear), self._manifest.options.columns
        wanted = {
            role: name
            for role, name in ({} if "span" in chosen else lookalikes.span(found)).items()
            if role not in chosen and ("[]" in name or times.listed_spans(found[name][0]))
        }
        roles = (self._binders[0]((*row, _PATH)).roles for row in self._unclear)
        used = {name for some in roles for name in some.values()}
        key = lookalikes.caption({n: v for n, v in found.items() if n.split("[")[0] not in used})
        wanted |= {"caption": key} if key and "caption" not in chosen else {}
        settings = {f"columns.{role}": name for role, name in wanted.items()}
        advice.ask(self._manifest, settings, " in the JSON files beside the videos")
        return bool(wanted)

    def text(self, path: str) -> str:
        if len(written := self._text(path)) > text.MAX_CELL:
            raise cells.too_long()
        return written

    def _text(self, path: str) -> str:
        try:
            encoding = self._manifest.options.encoding or text.guess_encoding(path)
            if not (self._manifest.options.encoding or encoding.startswith("utf")):
                encoding = self._code_page or encoding
                self._manifest.note(f"captions that are not UTF-8 are read as {encoding}.")
            with text.open_text(path, encoding) as stream:
                return stream.read(text.MAX_CELL + 2).lstrip("\ufeff").strip()
        except (OSError, ClipkilnError) as error:
            raise BadInput("bad_caption", f"The caption cannot be read: {error}") from None

    @cached_property
    def _code_page(self) -> str | None:
        """The encoding of the captions that are not Unicode. One alone is too short to show it."""
        texts = (path for path in self._others if media.suffix(path) in TEXTS)
        with suppress(OSError):
            found = [*islice((p for p in texts if "utf" not in text.guess_encoding(p)), TRIED)]
            return text.guess_encoding(*found) if found else None
        return None


def _holds_objects(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and dict in map(type, value))


def _own_columns(meta: Row) -> Row:
    own: Row = {key: meta[key] for key in ("caption", "split", "fps", "segments") if key in meta}
    own |= {"label": meta["label_names"], "label_id": meta["labels"][0]} if "labels" in meta else {}
    return {**meta["extra"], **meta.get("scores", {}), **own, "original_source": meta["source"]}
