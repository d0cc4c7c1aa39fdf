"""One build or refresh of one dataset: the steps that concern it as a whole, and their state."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Self

from clipkiln.conf.composition import Config
from clipkiln.engine.assembly import make_pipeline
from clipkiln.engine.batch.workers import Workers
from clipkiln.engine.compare.changes import Changes, Comparison
from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Ledger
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
from clipkiln.filters import Range
from clipkiln.store import notes, work
from clipkiln.store.index import Shard
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import WORK
from clipkiln.store.tars import DamagedShard
from clipkiln.util.processes import usable_cores


def _once(step: Callable[["Run"], None]) -> Callable[["Run"], None]:
    """Skips a step that has succeeded, so that a caller may take it ahead of the flow."""

    @functools.wraps(step)
    def run_step(run: "Run") -> None:
        if step not in run.steps_taken:
            step(run)
            run.steps_taken.add(step)

    return run_step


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
    changes: Changes
    """Set by `compare`."""
    counts: Counts
    packing: Packing
    """These two are set by `plan_shards`."""

    def __init__(self, config: Config) -> None:
        self._began = time.monotonic()
        self.config, self.settings = config, config.settings
        if self.settings.output is None:
            raise UsageError("No output is given. Add output=FOLDER.")
        self.storage = open_storage(self.settings.output)
        self._manifests = open_scan(self.settings)
        self.pipeline = make_pipeline(self.settings)
        self.workers = Workers(self.pipeline, self.storage, self.settings.workers or usable_cores())
        self.costs = Costs()
        self.written: dict[int, Shard] = {}
        """The shard that was written for each of the packing's plans, by its number."""
        self.steps_taken: set[object] = set()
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
        with self._stack:
            self.workers.close()

    @_once
    def scan(self) -> None:
        """Reads the dataset's index, and the manifests."""
        self.previous = PreviousRun(self.storage, self.config)
        self.ledger = self._stack.enter_context(contextlib.closing(Ledger()))
        self.database = self._stack.enter_context(contextlib.closing(Database()))
        self.unchanged = Unchanged(self.database, self.storage)
        known = self.previous.version.classes if self.previous.version else None
        self.scanned = scan_into(self.unchanged, self.ledger, self._manifests, self.settings, known)

    @_once
    def compare(self) -> None:
        """Makes a job for each source that differs from the current version and unfinished work."""
        self._comparison = Comparison(self.ledger, self.pipeline, self.scanned, self.previous)
        self.changes = self._comparison.compare(self.unchanged)
        if not self.changes.jobs:
            revived = self._comparison.settle_duplicates(self.storage)
            self.changes.jobs, self.changes.pending = revived.jobs, revived.pending

    def begin(self) -> None:
        """Notes a first build's settings, or stops a refresh that has already lost too much."""
        if self.previous.version is None:
            self.previous.note_start()
        elif self.changes.jobs:
            left = self.changes.total - self.changes.failed
            refusals.check_removal(self.previous.built, left, self.settings)

    @property
    def batch_size(self) -> int:
        """The jobs in a batch: few enough that a crash loses little, yet tasks cost little."""
        return max(8, min(self.changes.jobs // 10, 256))

    def rounds(self) -> Iterator[Iterator[Batch]]:
        """Yields the batches. Another round follows if records that were duplicates now stay.

        All of a round's parts must be added before the next round is asked for.
        """
        more = self.changes.jobs
        while more:
            yield self.ledger.batches(self.batch_size, self.workers.count)
            more = self._comparison.settle_duplicates(self.storage).jobs

    def add(self, part: Part) -> None:
        """Takes the outcomes of a batch that has been written."""
        self.costs.add(part.costs)
        for outcome in work.read_part(self.storage, part.path):
            self.ledger.set_outcome(outcome)

    @_once
    def plan_shards(self) -> None:
        """Counts the outcomes and decides which shards stay, or raises Refusal."""
        self.counts = count_unchanged(self.database, self.unchanged, self.ledger)
        count_changed(self.ledger, self.counts)
        previous = self.previous
        try:
            refusals.check_result(previous.built, self.counts, self.settings, str(self.storage))
        except refusals.Refusal:
            previous.note_failure(self.ledger)
            raise
        new_limits = any(key.startswith("shard.") for key in previous.changed_keys)
        existing = [] if new_limits else previous.shards
        self.packing = Packing(self.database, self.ledger.outcomes(), self.settings.shard, existing)

    def publish(self) -> Summary:
        """Makes the result the current version, unless it equals that, and clears `work/`."""
        storage, ledger, current = self.storage, self.ledger, self.previous.version
        shards = dict(enumerate(self.packing.kept)) | self.written
        result = Result(self.database, self.unchanged, ledger, shards)
        classes = self.scanned.classes
        version = next_version(self.previous, self.pipeline, self.counts, result, classes)
        if current is None or not self.previous.already_holds(version):
            write_version(storage, result, version)
            notes.forget_latest(storage)
        else:
            version = current
            learned = self.changes.jobs or self.changes.learned or storage.own_files(WORK)
            self.previous.note_no_change(ledger, result.records() if learned else None)
        notes.note_damaged(storage, set())
        work.clear(storage)
        return Summary(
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
        )

    def input_notes(self) -> Iterator[str]:
        """Yields what the user should know about the settings and the scanned input."""
        yield from self.config.notes
        yield from self.previous.notes
        yield from format_notes(self.scanned.formats)
        yield from self.scanned.notes
        yield from self.settings.filter.list_notes(self.unchanged.sources())
        curation = self.pipeline.curation
        yield from curation.edits.notes(self.ledger.outcomes())
        captioned = curation.captioner is not None or curation.template
        if self.settings.text.store and self.scanned.uncaptioned and not captioned:
            yield f"{self.scanned.uncaptioned:,} records have no caption, and get an empty one."
        for key in ("duration", "resolution", "aspect", "fps", "brightness", "motion"):
            if not self.pipeline.reads_source and vars(self.settings.filter)[key] != Range():
                yield f"filter.{key} has no effect, since these settings read no video."
