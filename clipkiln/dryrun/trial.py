"""Tries jobs through the build's own stages, writing only to a temporary folder."""

import contextlib
import copy
import dataclasses
import math
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

from msgspec.structs import replace

from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.compare.screening import Screening
from clipkiln.engine.costs import ANALYSIS
from clipkiln.engine.jobs import Batch, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.measuring import unmeasured
from clipkiln.fields.base import RecordField
from clipkiln.store.answers import Question
from clipkiln.store.outcomes import ClipOutcome, Outcome, decode
from clipkiln.store.storage import LocalStorage, Storage
from clipkiln.store.work import discard
from clipkiln.tasks.annotate import measure
from clipkiln.tasks.pool import pool
from clipkiln.tasks.sample import sample
from clipkiln.tasks.tokenize import tokenize
from clipkiln.tasks.transform import transform
from clipkiln.tasks.write import write

_LEAST_PROBES, _LEAST_TRIES = 64, 8
_CLIPS_IN_ALL, _LEAST_CLIPS_A_SOURCE = 96, 3

Foreseen = tuple[Job, list[Outcome]]


def foresee(pipeline: Pipeline, job: Job) -> list[Outcome]:
    """Returns the outcomes that a sampled job would have, with the samples that would stay.

    A clip whose pixels would only be copied has its old sample, with an empty fingerprint.
    """
    cheap = pipeline.fields_of(RecordField).keys()
    outcomes = []
    for pending in job.records:
        outcome = pending.result()
        for number, clip in enumerate([] if pending.rejected else pending.clips):
            old = job.stored.get(clip.content)
            if old and clip.fields and clip.sample is None and cheap >= set(clip.stale):
                outcome.clips[number] = replace(clip.outcome(), sample=replace(old, fingerprint=""))
        outcomes.append(outcome)
    return outcomes


def work_in(clip: ClipOutcome) -> tuple[str, int] | None:
    """Returns what a foreseen clip needs: to `copy` so many bytes, or to `make` so many pixels."""
    if clip.reason or (clip.sample and clip.sample.fingerprint):
        return None
    return ("copy", clip.sample.place.size) if clip.sample else ("make", math.prod(clip.shape) or 1)


class Trial:
    """Probes and builds a few jobs, and measures the time and the bytes that they take."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.work: Counter[str] = Counter()
        """The amount of each kind of work that was tried."""
        self.bytes: Counter[str] = Counter()
        """The size of the samples that each kind of work gave."""
        self._timings: dict[str, list[tuple[float, float]]] = {"open": [], "make": [], "copy": []}
        self.requests: dict[str, set[tuple[int, Question]]] = {}
        """The questions that models would be asked, each with its annotator, by record key."""
        self.unmeasured: set[str] = set()
        """The keys of the records whose pictures have to be measured."""

    def foresee(self, job: Job) -> list[Outcome]:
        """Returns a sampled job's outcomes, as if every clip passed the models that are not run."""
        free = self._workers.pipeline.source_annotators
        for pending in job.records:
            clips = [] if pending.rejected else pending.clips
            asked = (entry for clip in clips for entry in clip.annotations.questions.items())
            self.requests[pending.outcome.key] = {entry for entry in asked if entry[0] not in free}
        self.unmeasured |= {each.outcome.key for each in unmeasured(self._workers.pipeline, job)}
        return foresee(self._workers.pipeline, job)

    def probe(self, jobs: Sequence[Job], seconds: float) -> Iterator[Foreseen]:
        """Plans the first jobs' clips, as many as time allows, without looking at pixels."""

        def plan(job: Job) -> Foreseen:
            blind = replace(copy.deepcopy(job), blind=True)
            sample.function(self._workers, Batch(0, [blind]))
            shutil.rmtree(blind.scratch, ignore_errors=True)
            return job, self.foresee(blind)

        return self._in_waves(plan, jobs, seconds, _LEAST_PROBES)

    def build(self, jobs: Sequence[Job], seconds: float) -> Iterator[Foreseen]:
        """Builds a few clips of the first jobs, as many as time allows, and measures that."""
        workers, batches = self._workers, {job.key: Batch(0, [job]) for job in jobs}

        def build(job: Job) -> Foreseen:
            sample.function(workers, batches[job.key])
            measure(workers, batches[job.key])
            outcomes = self.foresee(job)
            _thin(job, max(_LEAST_CLIPS_A_SOURCE, _CLIPS_IN_ALL // len(jobs)))
            for stage in (transform, tokenize, pool, write):
                stage.function(workers, batches[job.key])
            return job, outcomes

        for job, outcomes in self._in_waves(build, jobs, seconds, _LEAST_TRIES):
            yield job, self._measure(batches[job.key], outcomes)

    def seconds_for(self, kind: str, work: float) -> float:
        """Returns how long this amount of work takes one worker."""
        timings = self._timings[kind]
        timings = timings[self._workers.count :] or timings  # the first ones load libraries
        return work * sum(one[0] for one in timings) / (sum(one[1] for one in timings) or 1)

    def _in_waves(
        self, attempt: Callable[[Job], Foreseen], jobs: Sequence[Job], seconds: float, least: int
    ) -> Iterator[Foreseen]:
        deadline, count = time.monotonic() + seconds, self._workers.count
        with ThreadPoolExecutor(count) as threads:
            for start in range(0, len(jobs), count):
                if start >= least and time.monotonic() > deadline:
                    return
                yield from threads.map(attempt, jobs[start : start + count])

    def _measure(self, batch: Batch, foreseen: list[Outcome]) -> list[Outcome]:
        """Notes what a written batch cost, and returns the outcomes with its failures."""
        storage, work, outcomes = self._workers.storage, Counter[str](), []
        written = [decode(data) for _, data in batch.outcomes]
        for expected, made in zip(foreseen, written, strict=True):
            outcomes.append(expected if made.status == "built" else made)
            for number, (clip, stored) in enumerate(zip(expected.clips, made.clips, strict=False)):
                if stored.reason:
                    expected.clips[number] = stored
                if stored.sample and (needed := work_in(clip)):
                    work[needed[0]] += needed[1]
                    self.bytes[needed[0]] += stored.sample.place.size
        discard(storage, written)
        self.work += work
        spent = batch.costs.seconds
        if opening := spent.pop("read", 0) + spent.pop(ANALYSIS, 0):
            self._timings["open"].append((opening, batch.jobs[0].source_bytes))
        if kind := next((kind for kind in ("make", "copy") if work[kind]), None):
            # Packing reads and hashes the samples again, which is taken to cost a second write.
            self._timings[kind].append((sum(spent.values()) + spent["write"], work[kind]))
        return outcomes


def _thin(job: Job, most: int) -> None:
    """Leaves about `most` clips to make, in three runs, since neighbours share decoding."""
    clips = [clip for _, clip in job.clips() if clip.stale]
    if len(clips) <= most or job.members:  # or they were made while the source was probed
        return
    run = -(-most // 3)
    starts = [(len(clips) - run) * sixths // 6 for sixths in (1, 3, 5)]
    for number, clip in enumerate(clips):
        if not any(start <= number < start + run for start in starts):
            clip.fields, clip.stale = [], []


class _Aside(LocalStorage):
    """Takes the trial's writes, and passes on reads of the dataset's samples and annotations."""

    def __init__(self, root: str, dataset: Storage) -> None:
        super().__init__(root)
        self._dataset = dataset

    def sizes(self, folder: str) -> dict[str, int]:
        return self._dataset.sizes(folder) | super().sizes(folder)

    def open(self, path: str) -> BinaryIO:
        return super().open(path) if os.path.exists(self.url(path)) else self._dataset.open(path)


@contextlib.contextmanager
def open_trial(screening: Screening, dataset: Storage, count: int) -> Iterator[Trial]:
    pipeline = screening.pipeline
    if pipeline.settings.runner.name == "ray" and pipeline.settings.device != "cpu":
        # `device` is about the cluster's nodes, and the trial runs here.
        settings = dataclasses.replace(pipeline.settings, device="auto")
        pipeline = dataclasses.replace(pipeline, settings=settings)
        screening = dataclasses.replace(screening, pipeline=pipeline)
    with tempfile.TemporaryDirectory(prefix="clipkiln-plan-") as folder:
        aside = _Aside(folder, dataset)
        with aside.writer(), contextlib.closing(Workers(screening, aside, count, 0)) as workers:
            yield Trial(workers)
