"""One build or refresh of one dataset: the steps that concern it as a whole, and their state."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import Self

from msgspec.structs import replace

from clipkiln.annotations import binding
from clipkiln.conf.composition import Config
from clipkiln.engine import conflicts
from clipkiln.engine.assembly import make_pipeline
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.compare.changes import Changes, Comparison
from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.outside import Outside
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.compare.scanning import Scanned, format_notes, open_scan, scan_into
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.publish import refusals
from clipkiln.engine.publish.counts import Counts, count_changed, count_unchanged
from clipkiln.engine.publish.packing import Packing
from clipkiln.engine.publish.result import Result
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.publish.version import next_version, write_version
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.fields.text import cut_captions
from clipkiln.store import notes, tables, work
from clipkiln.store.index import Shard
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import WORK
from clipkiln.store.tars import DamagedShard
from clipkiln.util.processes import usable_cores
from clipkiln.util.wording import amount, install_extra

_MOST_TOKENIZED = 20_000
"""The captions that are tokenized again, to tell how many are cut."""


class Run:
    """Call `scan`, `compare`, `begin`, `add` for each batch, `plan_shards` and `publish`.

    Entering it makes it the dataset's writer. `scan` and `compare` only read.
    """

    previous: PreviousRun
    database: Database
    unchanged: Unchanged
    ledger: Ledger
    scanned: Scanned
    """These five are set by `scan`."""
    outside: Outside
    workers: Workers
    """These two are set by `compare`."""
    counts: Counts
    packing: Packing
    """These two are set by `plan_shards`."""
    summary: Summary
    """Set by `publish`."""

    def __init__(self, config: Config) -> None:
        """Raises UsageError for settings that cannot work, and reads nothing yet."""
        self._began = time.monotonic()
        self.config, self.settings = config, config.settings
        if self.settings.output is None:
            raise UsageError("No output is given. Add output=FOLDER.")
        if self.settings.runner.name == "ray" and not all(map(find_spec, ("ray", "prefect_ray"))):
            raise UsageError(f"runner=ray needs Ray and prefect-ray. {install_extra('ray')}")
        self.storage = open_storage(self.settings.output)
        open_scan(self.settings)
        self.pipeline = make_pipeline(self.settings)
        self.changes, self.costs = Changes(), Costs()
        self.written: dict[int, Shard] = {}
        """The shard that was written for each of the packing's plans, by its number."""
        self.show_progress: Callable[[float], None] = lambda share: None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self.storage.writer())
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with contextlib.closing(self):
            if isinstance(error, DamagedShard):
                notes.note_damaged(self.storage, notes.damaged_shards(self.storage) | {error.file})
                raise ClipkilnError(
                    f"{error.dataset}/{error.file} {error.cause}. Nothing was published. "
                    "Build again: its samples will then be made anew."
                ) from None

    def close(self) -> None:
        self._stack.close()

    def scan(self) -> None:
        """Reads the dataset's index, the manifests and the joined tables."""
        settings, pipeline, own = self.settings, self.pipeline, self._stack.enter_context
        self.previous = PreviousRun(self.storage, self.config)
        self.ledger = own(contextlib.closing(Ledger()))
        self.database = own(contextlib.closing(Database()))
        self.unchanged = Unchanged(self.database, self.storage, bool(pipeline.whole_record_fields))
        known = self.previous.version.classes if self.previous.version else None
        annotated = [name for each in pipeline.curation.annotators for name in each.columns or ()]
        manifests = open_scan(settings)
        with self._loading_stored_tables():
            into = self.unchanged, self.ledger
            self.scanned = scan_into(*into, manifests, settings, known, annotated)
        columns = self.scanned.extra_columns, self.scanned.clip_columns
        curation = binding.with_inputs(pipeline.curation, *columns, self.unchanged.records)
        conflicts.check_curation(curation, pipeline.reads_source)
        self.pipeline = dataclasses.replace(pipeline, curation=curation)

    @contextlib.contextmanager
    def _loading_stored_tables(self) -> Iterator[None]:
        version = None if self.settings.retry_failed else self.previous.sound_version
        with ThreadPoolExecutor(1) as thread:
            loading = thread.submit(self.unchanged.load, self.previous.records_folder, version)
            try:
                yield
                loading.result()
            except BaseException:
                self.unchanged.stop_loading()
                raise

    def compare(self, defers: bool = True) -> None:
        """Makes a job for each source that differs from the current version and unfinished work.

        If it `defers`, most of many new sources become jobs only in their batches.
        """
        found = self.scanned, self.previous, self.unchanged
        self.outside = outside = Outside(self.storage, self.pipeline, *found)
        self.pipeline = pipeline = outside.pipeline
        workers = Workers(outside.screening, self.storage, self.settings.workers or usable_cores())
        self.workers = self._stack.enter_context(contextlib.closing(workers))
        known = self.previous, outside, self.unchanged
        self._comparison = Comparison(self.storage, self.ledger, pipeline, *known)
        changes = self._comparison.compare(defers)
        if not changes.jobs:
            self._comparison.settle_duplicates(changes)
        self.changes = changes

    def begin(self) -> None:
        """Notes a first build's settings, or stops a refresh that has already lost too much."""
        if self.previous.version is None:
            self.previous.note_start()
        elif self.changes.jobs:
            left = self.changes.total - self.changes.failed
            refusals.check_removal(self.previous.built, left, self.settings)

    def rounds(self, batch_size: int, workers: int) -> Iterator[Iterator[Batch]]:
        """Yields the batches. Another round follows if records that were duplicates now stay.

        All of a round's parts must be added before the next round is asked for.
        """
        more = bool(self.changes.jobs)
        while more:
            fair_share = 1 + self.changes.source_bytes // workers
            batches = self.ledger.batches(batch_size, self.workers.count, self.changes.mean_bytes)
            yield (replace(batch, fair_share=fair_share) for batch in batches)
            more = self._comparison.settle_duplicates(self.changes)

    def add(self, part: Part) -> None:
        """Takes the outcomes of a batch that has been written."""
        self.costs.add(part.costs)
        self.ledger.set_encoded(part.outcomes)
        for repeat in part.repeats:
            self.ledger.add_rejection(repeat)

    def plan_shards(self) -> None:
        """Counts the outcomes and decides which shards stay, or raises Refusal."""
        self.counts = count_unchanged(self.database, self.unchanged, self.ledger)
        count_changed(self.ledger, self.counts)
        binding.check_annotated(self.pipeline.curation, self.ledger.outcomes())
        previous = self.previous
        self.outside.remember_videos(self.ledger)
        try:
            refusals.check_result(previous.built, self.counts, self.settings, str(self.storage))
            refusals.check_losses(previous.built, self.ledger, self.settings)
        except refusals.Refusal:
            outcomes = itertools.chain(
                self.unchanged.outcomes("NOT ordinary"), self.ledger.outcomes()
            )
            previous.note_refusal(self.ledger, tables.record_rows(outcomes))
            raise
        new_limits = any(key.startswith("shard.") for key in previous.changed_keys)
        existing = [] if new_limits else previous.shards
        self.packing = Packing(self.database, self.ledger.outcomes(), self.settings.shard, existing)

    def publish(self) -> None:
        """Makes the result the current version, unless it equals that, and clears `work/`."""
        storage, ledger, current = self.storage, self.ledger, self.previous.version
        shards = dict(enumerate(self.packing.kept)) | self.written
        result = Result(self.database, self.unchanged, ledger, shards)
        classes = self.scanned.classes
        version = next_version(self.previous, self.pipeline, self.counts, result, classes)
        if current is None or not self.previous.already_holds(version):
            write_version(storage, result, version, self.pipeline, self.counts.footage)
            notes.forget_latest(storage)
        else:
            version = current
            learned = self.changes.jobs or self.changes.learned or storage.own_files(WORK)
            self.previous.note_no_change(ledger, result.records() if learned else None)
        self.outside.note_applied(version)
        notes.note_damaged(storage, set())
        work.clear(storage)
        self.summary = Summary(
            output=str(storage),
            version=version,
            published=version is not current,
            mended=bool(self.previous.lost_shards),
            counts=self.counts,
            costs=self.costs,
            shards_written=len(self.written),
            seconds=time.monotonic() - self._began,
            changed_keys=self.previous.changed_keys,
            notes=list(self.input_notes()),
            config=self.previous.config,
        )

    def input_notes(self) -> Iterator[str]:
        """Yields what the user should know about the settings and the scanned input."""
        yield from self.config.notes
        yield from self.previous.notes
        yield from format_notes(self.scanned.formats)
        yield from self.scanned.notes
        yield from self.outside.lists.notes
        curation = self.pipeline.curation
        edited = self.unchanged.outcomes("outside != ''")
        yield from curation.edits.notes(itertools.chain(edited, self.ledger.outcomes()))
        if not self.unchanged.count():  # or the rows that match those records would seem unused
            yield from self.scanned.joins.notes(self.ledger.outcomes())
        # Keys are hashes, so the first samples are a fair choice.
        captions = (
            clip.text or outcome.meta.get("caption", "")
            for outcome in self.ledger.outcomes()
            for _, clip, _ in outcome.samples()
        )
        if cut := cut_captions(self.pipeline.fields, itertools.islice(captions, _MOST_TOKENIZED)):
            share = 1 + sum(1 for _ in captions) / _MOST_TOKENIZED
            count = "about " * (share > 1) + amount(round(cut * share), "caption")
            limit = f"text.max_length={self.settings.text.max_length}"
            yield f"{limit} cuts the tokens of {count}. Raise it to keep them all."
        captioned = curation.captioners or curation.template
        if self.settings.text.store and self.scanned.uncaptioned and not captioned:
            yield f"{self.scanned.uncaptioned:,} records have no caption, and get an empty one."
