"""Reads a text or JSON file that holds the captions of one video."""

from contextlib import suppress
from functools import cached_property

from clipkiln.errors import BadInput, ClipkilnError
from clipkiln.manifests import media, text
from clipkiln.manifests.manifest import Manifest
from clipkiln.manifests.options import pasteable
from clipkiln.manifests.roles import lookalikes
from clipkiln.manifests.tabular import cells, columns, times
from clipkiln.manifests.tabular.grid import Row

TEXTS = (".txt", ".caption")
TRIED = 20
"""How many files or places are looked at, to tell what the others are like."""


class CaptionFiles:
    def __init__(self, manifest: Manifest, others: list[str]) -> None:
        """`others` are all the files of the folder that are no media."""
        self._manifest, self._others = manifest, others
        self._without_caption: list[Row] = []
        self._with_several: list[Row] = []

    def read(self, path: str) -> list[str] | None:
        """Returns None for a JSON file without captions, since those often hold other things."""
        found = self._json(path) if path.endswith(".json") else [self._text(path)]
        return [caption for caption in found if caption] if found else None

    def advise(self) -> bool:
        """Reports what the JSON files hold unused. Returns whether that includes captions."""
        manifest, chosen = self._manifest, self._manifest.options.columns
        if "span" not in chosen and any(map(_has_listed_spans, self._with_several)):
            manifest.questions.append(
                f"{manifest.name}: the JSON files give a video several captions with times, but "
                "each would get the whole video. List path, caption, start and end in a table. "
                "For whole videos, give columns.span an empty value."
            )
        key = lookalikes.caption(lookalikes.values(self._without_caption))
        if not key or "caption" in chosen:
            return False
        remedy = pasteable({"columns.caption": key})
        manifest.note(f"the JSON files beside the videos hold sentences. Set {remedy}")
        return True

    def _text(self, path: str) -> str:
        try:
            encoding = self._manifest.options.encoding or self._encoding(path)
            with text.open_text(path, encoding) as stream:
                caption = stream.read(text.MAX_CELL + 1)
        except (OSError, ClipkilnError) as error:
            raise BadInput("bad_caption", f"The caption cannot be read: {error}") from None
        if len(caption) > text.MAX_CELL:
            raise cells.too_long()
        return caption.lstrip("\ufeff").strip()

    def _encoding(self, path: str) -> str:
        if (own := text.guess_encoding(path)).startswith("utf"):
            return own
        encoding = text.confirmed(path, self._code_page or own)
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
                if media.suffix(path) in TEXTS and not text.guess_encoding(path).startswith("utf"):
                    found.append(path)
            if len(found) == TRIED:
                break
        return text.guess_encoding(*found) if found else None

    def _json(self, path: str) -> list[str]:
        found: list[str] = []
        with suppress(BadInput):
            row = cells.nested(self._text(path))
            if not isinstance(row, dict):
                return cells.captions(row) if isinstance(row, list) else []
            # In a downloader's .info.json, the description is about the upload.
            usual = [] if path.endswith(".info.json") else columns.usual("caption", row)
            choice = self._manifest.options.columns.get("caption") or next(iter(usual), "")
            with suppress(BadInput):
                found = cells.captions(columns.getter(choice, row)(row)) if choice else []
            alike = self._with_several if found else self._without_caption
            if len(found) != 1 and len(alike) < TRIED:
                alike.append(row)
        return found


def _has_listed_spans(row: Row) -> bool:
    found = lookalikes.values([row])
    return any(
        "[]" in name or times.listed_spans(found[name][0])
        for name in lookalikes.span(found).values()
    )
