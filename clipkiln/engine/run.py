"""One build or refresh of one dataset: the state that the flow's stages share."""

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator
from typing import Self

from clipkiln.conf.composition import Config
from clipkiln.engine import describing
from clipkiln.engine.batch.parts import read_part
from clipkiln.engine.batch.workers import Progress, Workshop
from clipkiln.engine.compare import duplicates
from clipkiln.engine.compare.changes import Changes, compare, revive
from clipkiln.engine.compare.ledger import Workspace
from clipkiln.engine.compare.previous import Memory
from clipkiln.engine.compare.scanning import Scanned, open_scan, scan_into
from clipkiln.engine.costs import Costs
from clipkiln.engine.jobs import Batch, Part
from clipkiln.engine.pipeline import make_pipeline
from clipkiln.engine.publish import counts as accounting
from clipkiln.engine.publish import version as publishing
from clipkiln.engine.publish.packing import Layout
from clipkiln.engine.publish.summary import Summary
from clipkiln.engine.worker import analysis
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.store import notes
from clipkiln.store.index import Shard, Version, current_version
from clipkiln.store.opening import open_storage
from clipkiln.store.storage import SHARDS, WORK
from clipkiln.store.tars import DamagedShard
from clipkiln.util.processes import usable_cores


class Run:
    """Reads only, until it is entered; entering makes it the dataset's writer."""

    def __init__(self, config: Config) -> None:
        self._began = time.monotonic()
        self.config, self.settings = config, config.settings
        if self.settings.output is None:
            raise UsageError("No output is given. Add output=FOLDER.")
        self.storage = open_storage(self.settings.output)
        self.scan = open_scan(self.settings)
        self.pipeline = make_pipeline(self.settings)
        analysis.check_steps(self.pipeline)
        self.workers = self.settings.workers or usable_cores()
        self.workspace = Workspace()
        self.costs = Costs()
        self.written: dict[int, Shard] = {}
        """A shard for each of the layout's plans, by its number."""
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._stack.callback(self.workspace.close)
        self._stack.enter_context(self.storage.writer())
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with self._stack:
            if isinstance(error, DamagedShard):
                notes.note_damaged(self.storage, notes.damaged_shards(self.storage) | {error.file})
                raise ClipkilnError(
                    f"{error.dataset}/{error.file} {error.cause}. Nothing was published. "
                    "Build again: its samples will then be made anew."
                ) from None

    @functools.cached_property
    def current(self) -> Version | None:
        return current_version(self.storage)

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory(self.storage, self.current, self.config)

    @functools.cached_property
    def scanned(self) -> Scanned:
        known = self.current.classes if self.current else {}
        return scan_into(self.workspace, self.scan, self.settings, known)

    @functools.cached_property
    def _sound_shards(self) -> list[Shard]:
        sizes, damaged = self.storage.sizes(SHARDS), notes.damaged_shards(self.storage)
        listed = self.current.shardlist if self.current else []
        return [s for s in listed if sizes.get(s.url) == s.filesize and s.url not in damaged]

    @functools.cached_property
    def _unpublished(self) -> set[str]:
        return self.storage.sizes(WORK).keys() - notes.damaged_shards(self.storage)

    @property
    def _readable(self) -> set[str]:
        return self._unpublished | {shard.url for shard in self._sound_shards}

    @functools.cached_property
    def changes(self) -> Changes:
        """Scans, and compares with the current version and with unpublished work."""
        scanned, storage, work = self.scanned, self.storage, self._unpublished
        self.workspace.add_previous(
            self.memory.outcomes(),
            (old for name in sorted(work) if ".jsonl" in name for old in read_part(storage, name)),
        )
        changes = compare(self.workspace, self.pipeline, scanned, self._readable)
        if not changes.jobs:
            revived = self.settle_duplicates()
            changes.jobs, changes.pending = revived.jobs, revived.pending
        return changes

    def settle_duplicates(self) -> Changes:
        """Once all jobs are done: drops the duplicates, or first adds jobs for those that stay."""
        workspace, filters = self.workspace, self.settings.filter
        while filters.drops_duplicates:
            duplicates.judge(workspace, filters)
            if not any(workspace.revived()):
                workspace.drop_duplicates()
                break
            workspace.clear_jobs()
            if (changes := revive(workspace, self.pipeline, self.scanned, self._readable)).jobs:
                return changes
        return Changes()

    def begin(self) -> None:
        """Stops before any work if most of the dataset is already known to be lost."""
        changes = self.changes
        if self.current is None:
            self.memory.note_start()
        elif changes.jobs:
            self._check_removal(changes.total - changes.lost)

    @property
    def batch_size(self) -> int:
        """Small enough that a crash loses little, large enough that tasks cost little."""
        return max(8, min(self.changes.jobs // 10, 256))

    def rounds(self) -> Iterator[Iterator[Batch]]:
        """All of a round's parts must be added before the next round is asked for."""
        yield self.workspace.batches(self.batch_size)
        while self.settle_duplicates().jobs:
            self.workshop.progress = None  # its total was that of the first round
            yield self.workspace.batches(self.batch_size)

    @property
    def batches_in_flight(self) -> int:
        """Enough that every worker has a source waiting, even behind a slow one."""
        return 3 + 2 * self.workers // self.batch_size

    @functools.cached_property
    def workshop(self) -> Workshop:
        workshop = Workshop(self.pipeline, self.storage, self.workers)
        self._stack.callback(workshop.close)
        return workshop

    def head_start(self, progress: Progress) -> None:
        """Sets the workers going on as many batches as they could finish before the flow is up."""
        self.workshop.progress = progress
        batches = self.workspace.batches(self.batch_size)
        for batch in itertools.islice(batches, 1 + 400 * self.workers // self.batch_size):
            self.workshop.start(batch)

    def add(self, part: Part) -> int:
        """Returns how many records the part has."""
        self.costs.add(part.costs)
        outcomes = list(read_part(self.storage, part.notes))
        for outcome in outcomes:
            self.workspace.set_outcome(outcome)
        return len(outcomes)

    @functools.cached_property
    def account(self) -> accounting.Account:
        """Valid once every batch is added."""
        return accounting.settle(self.workspace)

    @functools.cached_property
    def layout(self) -> Layout:
        """Raises if the result must not be published."""
        try:
            self._check_removal(self.account.total - self.account.records["failed"])
            accounting.check_budget(self.account, self.settings, str(self.storage))
        except ClipkilnError:
            self.memory.note_failure(self.workspace)
            raise
        limits = self.settings.shard
        same = not any(key.startswith("shard.") for key in self.memory.changed_keys)
        return Layout(self.workspace, limits, self._sound_shards if same else [])

    def _check_removal(self, left: int) -> None:
        before = self.current.records["built"] if self.current else 0
        accounting.check_removal(before, left, self.settings)

    @property
    def has_work(self) -> bool:
        """Whether any sample or shard has to be made. If none has, `publish` may follow at once."""
        return bool(self.changes.jobs or self.layout.repacks)

    def publish(self) -> Summary:
        shards = dict(enumerate(self.layout.kept)) | self.written
        version = describing.next_version(self, shards)
        published = self.current is None or version.digest != self.current.digest
        if published:
            publishing.publish(self.storage, self.workspace, version, shards)
            notes.forget_latest(self.storage)
        else:
            assert self.current is not None
            version = self.current
            learned = self.changes.jobs or self.storage.sizes(WORK)
            outcomes = publishing.placed_outcomes(self.workspace, shards) if learned else None
            self.memory.note_no_change(self.workspace, outcomes)
        notes.note_damaged(self.storage, set())
        for path in sorted(self.storage.sizes(WORK)):
            self.storage.delete(path)

        seconds = time.monotonic() - self._began
        return Summary(
            output=str(self.storage),
            version=version,
            published=published,
            account=self.account,
            costs=self.costs,
            shards_written=len(self.written),
            seconds=seconds,
            changed_keys=self.memory.changed_keys,
            notes=[*describing.input_notes(self), *describing.result_notes(self)],
        )
