"""Answers the page's requests."""

import os
import threading
from pathlib import Path
from typing import Any, get_args

import numpy as np

from clipkiln import files
from clipkiln.errors import UsageError
from clipkiln.exports.request import FormatName
from clipkiln.review import changes
from clipkiln.review.cards import card
from clipkiln.review.catalog import Mask
from clipkiln.review.dataset import ReviewedDataset
from clipkiln.review.drafting import Change
from clipkiln.review.jobs import Job, start_job
from clipkiln.review.limits import all_of, kept_by_filter, matching
from clipkiln.review.requests import BulkChange, ClipQuery, JobRequest
from clipkiln.store.storage import Storage
from clipkiln.util.processes import usable_cores

Json = dict[str, Any]
_PREVIEWED_CAPTIONS = 100


class Session:
    """Its methods may be called from any thread."""

    def __init__(self, storage: Storage, edits: str | None = None) -> None:
        self.dataset = ReviewedDataset(storage, edits)
        self.job: Job | None = None
        self._lock, self._previewing = threading.Lock(), threading.Semaphore(usable_cores())
        here, root = Path.cwd(), Path(os.path.realpath(storage.root))
        self._home = root.parent if here.is_relative_to(root) else here

    def page(self, query: ClipQuery) -> Json:
        with self._lock:
            self.dataset.catch_up()
            selector = self.dataset.selector
            listing, matches = selector.listing(query), selector.matches(query)
            last_page = max(0, len(listing.numbers) - 1) // query.limit * query.limit
            offset = query.offset if query.offset < len(listing.numbers) else last_page
            shown = listing.numbers[offset : offset + query.limit].tolist()
            catalog, condition = self.dataset.catalog, selector.condition(query)
            return {
                "clips": [self._card(n) | {"group": listing.groups.get(n)} for n in shown],
                "offset": offset,
                "total": len(listing.numbers),
                "matches": int(matches.sum()),
                "facets": selector.facets(query),
                "would_keep": self._amount(matching(catalog, condition, catalog.kept)),
                "condition": condition,
                "filter": all_of([catalog.stored_filter, condition]) if condition else None,
                "borders": [
                    border
                    | {side: list(map(self._card, border[side])) for side in ("below", "above")}
                    for border in selector.beside_limit(query)
                ],
                "summary": self._summary(),
            }

    def cards(self, keys: list[str], condition: str) -> Json:
        """Describes these clips as they are now, leaving out those that are gone."""
        with self._lock:
            self.dataset.catch_up()
            catalog = self.dataset.catalog
            return {
                "clips": [self._card(clip.number) for clip in catalog.find(keys) if clip],
                "would_keep": self._amount(matching(catalog, condition, catalog.kept)),
                "summary": self._summary(),
            }

    def video(self, key: str, source: bool, sound: bool) -> bytes:
        from clipkiln.review.previews import preview  # the first page does not wait for FFmpeg

        with self._lock:
            catalog, sources = self.dataset.catalog, self.dataset.sources
        with self._previewing:
            return preview(catalog, sources, catalog.clip(key), source, sound)

    def details(self, key: str) -> Json:
        """Returns what only a clip's sample, or else its manifest, knows."""
        with self._lock:
            catalog, sources = self.dataset.catalog, self.dataset.sources
        clip = catalog.clip(key)
        if clip.outcome.sample or not (record := sources.record(clip.record)):
            return {"segments": catalog.segments(clip) or []}
        segments = [{"start": s.start, "end": s.end, "label": s.label} for s in record.segments]
        return {"segments": segments, "start": record.start, "end": record.end}

    def edit(self, request: BulkChange) -> Json:
        with self._lock:
            changed, name = self.dataset.save(lambda: self._planned(request))
            return {"changed": changed, "undo": name}

    def undo(self, name: str) -> Json:
        with self._lock:
            changed, name = self.dataset.undo(name)
            return {"changed": changed, "undo": name}

    def preview_captions(self, request: BulkChange) -> Json:
        with self._lock:
            dataset = self.dataset
            dataset.catch_up()
            planned = self._planned(request, checked=False)
            rows = [
                {
                    "source": c.clip.record.source,
                    "old": dataset.states.caption(c.clip),
                    "new": c.value,
                }
                for c in planned[:_PREVIEWED_CAPTIONS]
            ]
            return {"changed": len(planned), "captions": rows, "revision": dataset.revision}

    def _planned(self, request: BulkChange, checked: bool = True) -> list[Change]:
        dataset, states, seen = self.dataset, self.dataset.states, {}
        if request.clips is None:
            numbers = np.flatnonzero(dataset.selector.matches(request.query)).tolist()
            clips = [clip for clip in map(dataset.catalog.__getitem__, numbers) if clip.key]
        else:
            clips = changes.listed_clips(dataset.catalog, request.clips)
            seen = {c.number: e.seen for c, e in zip(clips, request.clips, strict=True) if e.seen}
        planned = list(changes.requested(states, clips, request.edits))
        planned += changes.reworded(states, clips, request.rewording) if request.rewording else []
        planned = changes.addressable(dataset.catalog, changes.effective(states, planned))
        if checked and (request.clips is None or request.rewording):
            if request.revision != dataset.revision:
                raise changes.Conflict("The dataset or its edits changed meanwhile. Look again.")
        elif checked:
            changes.require_unchanged(states, planned, seen)
        return planned

    def try_filter(self, where: str) -> Json:
        with self._lock:
            self.dataset.catch_up()
            return self._amount(kept_by_filter(self.dataset.catalog, where))

    def start(self, request: JobRequest) -> Json:
        with self._lock:
            if self.job and self.job.state == "running":
                raise UsageError("A build or an export is running. Wait for it to end.")
            self.dataset.catch_up()
            self.job = start_job(self.dataset, self._home, request)
            return self.job.status()

    def _card(self, number: int) -> Json:
        return card(self.dataset.states, self.dataset.catalog[int(number)])

    def _amount(self, clips: Mask) -> Json:
        """Counts these clips and their seconds, less the dropped ones."""
        kept = clips & ~self.dataset.states.dropped
        return {
            "clips": int(kept.sum()),
            "seconds": float(self.dataset.catalog.seconds[kept].sum()),
        }

    def _summary(self) -> Json:
        dataset, catalog = self.dataset, self.dataset.catalog
        kept, selector = int(catalog.kept.sum()), dataset.selector
        return {
            "name": files.name(dataset.storage.root),
            "version": catalog.version.version,
            "revision": dataset.revision,
            "counts": {
                "kept": kept,
                "edited": len(dataset.states.edited),
                "rejected": len(catalog) - kept,
            },
            "keeps": self._amount(catalog.kept),
            "sorts": ["source", *catalog.numeric_columns],
            "has_embeddings": bool(selector.embedding_model),
            "has_duplicates": bool(
                selector.embedding_model or catalog.copies or len(selector.dropped_as_duplicates)
            ),
            "duplicates": catalog.setting("filter", "duplicates"),
            "has_sound": bool(catalog.setting("audio", "store")),
            "has_segments": catalog.has_segments,
            "has_fixed_length": catalog.has_fixed_length,
            "is_pending": dataset.is_pending,
            "file": dataset.file.name,
            "filter": catalog.stored_filter,
            "formats": get_args(FormatName),
            "home": files.redact(str(self._home)),
            "job": self.job and self.job.status(),
        }
