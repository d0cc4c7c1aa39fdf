"""Tries jobs for `plan`, with the builder's own workers, writing only to a temporary folder."""

import contextlib
import itertools
import math
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from msgspec.structs import replace

from clipkiln.engine.batch.parts import describe, read_part, sample_fingerprint
from clipkiln.engine.batch.workers import Workshop
from clipkiln.engine.compare import reuse as drafting
from clipkiln.engine.jobs import Batch, Draft, Item, Job, Sampled
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker import analysis
from clipkiln.fields.base import ClipField, FileField, PixelField
from clipkiln.store.outcomes import ClipOutcome, Outcome, sample_key
from clipkiln.store.storage import LocalStorage, Storage

_LEAST_PROBES, _LEAST_TRIES = 64, 8
_CLIPS, _LEAST_CLIPS = 96, 3
"""To make in the whole trial, and from any one source."""


def foreseen(pipeline: Pipeline, job: Job, item: Item, outcome: Outcome) -> Outcome:
    """A draft's outcome, with each clip's sample if that would stay as it is.

    A clip whose pixels would be copied has its old sample, with an empty fingerprint.
    """
    if outcome.status != "built":
        return outcome
    found = drafting.draft(pipeline, item, outcome, outcome.files)
    unchanged = {s.fingerprint: s for old in job.previous for _, _, s in old.samples()}
    costly = drafting.wanted(pipeline, found, ClipField, PixelField, FileField)
    to_make = {number for number, _, name in costly if name not in job.stored}
    clips, described = list(outcome.clips), describe(item)
    for number, names in found.fields.items():
        key, content = sample_key(outcome.key, number), clips[number].content
        sample = unchanged.get(sample_fingerprint(key, content, names, described))
        if sample is None and number not in to_make and content in job.stored:
            sample = replace(job.stored[content], fingerprint="")
        clips[number] = replace(clips[number], sample=sample)
    return replace(outcome, clips=clips)


def work_in(clip: ClipOutcome) -> tuple[str, int] | None:
    """The kind of work that a foreseen clip needs, and a measure of how much."""
    if clip.reason or (clip.sample and clip.sample.fingerprint):
        return None
    return ("copy", clip.sample.place.size) if clip.sample else ("make", math.prod(clip.shape) or 1)


class _Aside(LocalStorage):
    """Takes the trial's writes, and passes on reads of the dataset's samples."""

    def __init__(self, root: str, dataset: Storage) -> None:
        super().__init__(root)
        self._dataset = dataset

    def open(self, path: str) -> BinaryIO:
        return super().open(path) if os.path.exists(self.url(path)) else self._dataset.open(path)


class Trial:
    def __init__(self, workshop: Workshop, workers: int) -> None:
        self._workshop, self._workers = workshop, workers
        self._numbers = itertools.count()
        self.work: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        """Both by kind of work."""
        self.rates: dict[str, list[tuple[float, float]]] = {"open": [], "make": [], "copy": []}
        """Seconds, and the work done in them, for each job."""

    def probe(self, jobs: Sequence[Job], seconds: float) -> Iterator[tuple[Job, list[Outcome]]]:
        """Plans the first jobs' clips, as many as time allows, without looking at pixels."""
        for sampled in self._sample(
            [replace(j, most_clips=0) for j in jobs], seconds, _LEAST_PROBES
        ):
            self._workshop.transform(sampled)
            yield self._foreseen(sampled)

    def build(self, jobs: Sequence[Job], seconds: float) -> Iterator[tuple[Job, list[Outcome]]]:
        """Builds a few clips of the first jobs, as many as time allows, and measures that."""
        workshop, most = self._workshop, max(_LEAST_CLIPS, _CLIPS // max(1, len(jobs)))
        for sampled in self._sample(
            [replace(j, most_clips=most) for j in jobs], seconds, _LEAST_TRIES
        ):
            job, outcomes = self._foreseen(sampled)
            stages = [
                workshop.transform(sampled),
                workshop.tokenize(sampled),
                workshop.pool(sampled),
            ]
            part = workshop.write(sampled, *stages)
            work: Counter[str] = Counter()
            for number, made in enumerate(read_part(workshop.storage, part.notes)):
                if made.status != "built":
                    outcomes[number] = made
                for clip, stored in zip(outcomes[number].clips, made.clips, strict=True):
                    if stored.sample and (needed := work_in(clip)):
                        work[needed[0]] += needed[1]
                        self.bytes[needed[0]] += stored.sample.place.size
            workshop.storage.delete(part.notes.replace(".jsonl", ".part"))
            self.work += work
            spent = part.costs.seconds
            opening = spent.pop("read", 0) + spent.pop(analysis.STAGE, 0)
            if opening:
                self.rates["open"].append((opening, job.items[0].outcome.source_bytes))
            if kind := next((kind for kind in ("make", "copy") if work[kind]), None):
                # Samples are written twice: into parts, and from there into shards.
                self.rates[kind].append((sum(spent.values()) + spent["write"], work[kind]))
            yield job, outcomes

    def seconds_for(self, kind: str, work: float) -> float:
        timed = self.rates[kind][self._workers :] or self.rates[kind]  # the first load libraries
        return work * sum(one[0] for one in timed) / (sum(one[1] for one in timed) or 1)

    def _sample(self, jobs: Sequence[Job], seconds: float, least: int) -> Iterator[Sampled]:
        deadline = time.monotonic() + seconds
        for start in range(0, len(jobs), self._workers):
            if start >= least and time.monotonic() > deadline:
                return
            wave = [
                Batch(next(self._numbers), [job]) for job in jobs[start : start + self._workers]
            ]
            for batch in wave:
                self._workshop.start(batch)
            yield from map(self._workshop.sample, wave)

    def _foreseen(self, sampled: Sampled) -> tuple[Job, list[Outcome]]:
        job = sampled.batch.jobs[0]
        return job, foreseen_all(self._workshop.pipeline, job, sampled.drafts[0])


def foreseen_all(pipeline: Pipeline, job: Job, drafts: Sequence[Draft]) -> list[Outcome]:
    pairs = zip(job.items, drafts, strict=True)
    return [foreseen(pipeline, job, item, found.outcome) for item, found in pairs]


@contextlib.contextmanager
def open_trial(pipeline: Pipeline, dataset: Storage, workers: int) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory(prefix="clipkiln-plan-") as folder:
        aside = _Aside(folder, dataset)
        with aside.writer(), contextlib.closing(Workshop(pipeline, aside, workers)) as workshop:
            yield Trial(workshop, workers)
