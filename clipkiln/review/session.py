"""Answers the page's requests, from the dataset's current version and the edits file."""

import shlex
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from clipkiln import files
from clipkiln.annotations.clip_edits import ClipEdit
from clipkiln.annotations.curation import EDITED_OUT
from clipkiln.annotations.dataset_edits import edits_location
from clipkiln.annotations.edits import Edit, Span
from clipkiln.errors import UsageError
from clipkiln.review.catalog import Catalog, Clip, Numbers
from clipkiln.review.edits_file import EditsFile
from clipkiln.review.meaning import MeaningSearch
from clipkiln.review.previews import preview
from clipkiln.store import notes
from clipkiln.store.index import open_version
from clipkiln.store.storage import Storage
from clipkiln.util.conditions import matching_rows
from clipkiln.util.processes import usable_cores

_UNEDITED = ClipEdit()


class ClipQuery(BaseModel):
    """Which clips the page asks for, and in what order."""

    view: Literal["kept", "edited", "rejected"] = "kept"
    search: str = ""
    meaning: bool = False
    where: str = ""
    sort: str = "source"
    descending: bool = False
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Annotated[int, Field(ge=1, le=200)] = 48


class EditRequest(BaseModel):
    """An edit of one clip. None leaves a thing as it is, and an empty caption undoes an edit."""

    span: Span
    """The clip's start and end, as the page shows them."""
    drop: bool | None = None
    caption: Annotated[str | None, Field(max_length=100_000)] = None
    shown: list[str] = []
    """The keys of the clips on the page, whose edits are sent back."""


class Session:
    """Its methods may be called from any thread."""

    def __init__(self, storage: Storage, edits: str | None = None) -> None:
        self._storage, self._lock = storage, threading.Lock()
        self._previewing = threading.Semaphore(usable_cores())
        self._catalog = self._current(None)
        self._meaning: MeaningSearch | None = None
        chosen = edits or edits_location(storage, self._catalog.latest.config.get("edits"))
        if files.is_url(chosen):
            raise UsageError(f"Edits cannot be saved to {chosen}. Name a local file with --edits.")
        self.file = EditsFile(Path(chosen).expanduser().resolve())
        self._edited: dict[int, ClipEdit] = {}
        """What the edits file says about each clip that it drops or captions."""
        self._catch_up()

    @property
    def command(self) -> str:
        """The command that applies the edits."""
        output = files.redact(self._storage.root)
        return shlex.join(["clipkiln", "build", f"output={output}", f"edits={self.file.path}"])

    def page(self, selection: ClipQuery) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            numbers = self._select(selection)
            offset = selection.offset if selection.offset < len(numbers) else 0
            shown = numbers[offset : offset + selection.limit].tolist()
            clips = [self._describe(number, selection.sort) for number in shown]
            return {"clips": clips, "offset": offset, "total": len(numbers)} | self._summary()

    def video(self, key: str) -> bytes:
        catalog = self._catalog
        with self._previewing:
            return preview(catalog, catalog.clips[catalog.number(key)])

    def edit(self, key: str, change: EditRequest) -> dict[str, Any]:
        with self._lock:
            self._catch_up()
            catalog, number = self._catalog, self._catalog.number(key)
            clip, now = catalog.clips[number], self._edited.get(number, _UNEDITED)
            # After a build with other sampling, the same key may be another part of the source.
            if change.span != (catalog.span(clip) or (0, 0)):
                raise UsageError("The dataset has other clips now. Load the page again.")
            self._save(clip, now, change)
            self._judge(catalog.by_source[clip.record.source])
            edits = {one: self._edit_of(catalog.number(one)) for one in change.shown}
            return {"edits": edits} | self._summary()

    def _current(self, known: Catalog | None) -> Catalog:
        version = open_version(self._storage)
        latest = notes.latest(self._storage, version)
        assert latest is not None
        return (
            known if known and known.latest == latest else Catalog(self._storage, version, latest)
        )

    def _catch_up(self) -> None:
        """Follows a build that has finished, and a person who has saved the file."""
        catalog, saved = self._current(self._catalog), self.file.reload()
        if catalog is not self._catalog:
            self._catalog, self._meaning = catalog, None
        elif not saved:
            return
        self._edited = {}
        for source, numbers in catalog.by_source.items():
            if self.file.edits.of(source):
                self._judge(numbers)

    def _judge(self, numbers: Iterable[int]) -> None:
        catalog, by_record = self._catalog, defaultdict(list)
        for number in numbers:
            by_record[catalog.clips[number].record.key].append(number)
        for own in by_record.values():
            record = catalog.clips[own[0]].record
            edits = self.file.edits.of_record(record.source, record.meta.get("caption"))
            spans = [catalog.span(catalog.clips[number]) for number in own]
            for number, edit in zip(own, edits.of_clips(spans, len(by_record) == 1), strict=True):
                self._edited.pop(number, None)
                if edit.drop or edit.caption:
                    self._edited[number] = edit

    def _save(self, clip: Clip, now: ClipEdit, change: EditRequest) -> None:
        """A drop takes all of the clip's seconds. A caption's row spares the clips beside it."""
        catalog, source, listed = self._catalog, clip.record.source, clip.record.meta.get("caption")
        others = [other for other in catalog.siblings(clip) if other is not clip]
        span = catalog.span(clip)
        # A video's only clip stands for the video, wherever other settings would put that clip.
        is_whole = not clip.record.span and all(other.span == span for other in others)
        dropping = captioning = Edit(source)
        if span and not is_whole:
            dropping = Edit(source, round(span[0], 3), round(span[1], 3))
            captioning = Edit(source, *catalog.span_for_edit(clip))
        if any(other.record.meta.get("caption") != listed for other in others):
            captioning = replace(captioning, old_caption=listed or None)
        drop = now.drop if change.drop is None else change.drop
        caption = now.caption if change.caption is None else change.caption.strip() or None
        if change.drop is not None:
            self.file.save(span, listed, replace(dropping, drop=drop, caption=now.caption))
        if change.caption is not None:
            self.file.save(span, listed, replace(captioning, drop=drop, caption=caption))

    def _select(self, selection: ClipQuery) -> Numbers:
        catalog, text = self._catalog, selection.search.strip()
        model = self._embedding_model() if selection.meaning else None
        every = np.arange(len(catalog.clips))
        views = {"kept": catalog.kept, "rejected": ~catalog.kept}
        chosen = views.get(selection.view, np.isin(every, list(self._edited)))
        if selection.where.strip():
            chosen = chosen & np.isin(every, matching_rows(catalog.table, selection.where))
        if text and model:
            self._meaning = self._meaning or MeaningSearch(catalog, model)
            return self._meaning.ordered(every[chosen], text)
        if text:
            captions = {n: edit.caption for n, edit in self._edited.items() if edit.caption}
            chosen = chosen & catalog.with_words(text.split(), captions)
        return catalog.ordered(every[chosen], selection.sort, selection.descending)

    def _embedding_model(self) -> str | None:
        model: str | None = self._catalog.latest.config.get("embedding", {}).get("model")
        return model

    def _describe(self, number: int, sort: str) -> dict[str, Any]:
        catalog = self._catalog
        clip, was_dropped = catalog.clips[number], catalog.clips[number].reason == EDITED_OUT
        start, end = catalog.span(clip) or (0, 0)
        _, height, width = clip.outcome.shape
        message = clip.outcome.message or clip.record.message
        names = [name for name in catalog.sorts[1:] if name in (sort, *catalog.scores)]
        values = {name: catalog.table[name][number].as_py() for name in names}
        return {
            "key": clip.key,
            "source": clip.record.source,
            "start": start,
            "end": end,
            "aspect": width / height if height and not clip.reason else 16 / 9,
            "caption": catalog.caption(number),
            "numbers": {n: v for n, v in values.items() if v is not None and np.isfinite(v)},
            "reason": clip.reason,
            "message": message.removeprefix(f"{clip.record.source}: ") if clip.reason else "",
            "was_dropped": was_dropped,
            "editable": was_dropped or not clip.reason,
            "edit": self._edit_of(number),
        }

    def _edit_of(self, number: int) -> dict[str, Any]:
        edit = self._edited.get(number, _UNEDITED)
        return {"drop": bool(edit.drop), "caption": edit.caption}

    def _summary(self) -> dict[str, Any]:
        catalog, kept = self._catalog, int(self._catalog.kept.sum())
        rejected = len(catalog.clips) - kept
        summary = {
            "name": files.name(self._storage.root),
            "version": catalog.version.version,
            "counts": {"kept": kept, "edited": len(self._edited), "rejected": rejected},
            "sorts": catalog.sorts,
            "columns": catalog.table.column_names,
            "has_embeddings": self._embedding_model() is not None,
            "command": self.command,
        }
        return {"summary": summary}
