"""Compares the scanned records with what is stored, and makes a job for each changed source."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from clipkiln.engine.compare import duplicates, staleness
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.outside import Outside
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.compare.screening import AT_ONCE
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.fields.base import FileField
from clipkiln.store import upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.walking import chunks

EAGER_SOURCES = 1024
"""So many new sources are looked at before any work. The others wait, as rows, for their batch."""


@dataclasses.dataclass
class Changes:
    """How much work a comparison has found."""

    jobs: int = 0
    pending: int = 0
    """The number of records in those jobs."""
    source_bytes: int = 0
    """The size of their sources."""
    failed: int = 0
    """The number of records that are already known to have failed."""
    total: int = 0
    heavy: bool = False
    """Whether any job opens a video or asks a model."""
    learned: bool = False
    """Whether the outcomes differ from the stored ones, even if no sample does."""

    @property
    def mean_bytes(self) -> int:
        return self.source_bytes // max(1, self.jobs)


class Comparison:
    """Gives every record either its outcome or a job."""

    def __init__(
        self,
        storage: Storage,
        ledger: Ledger,
        pipeline: Pipeline,
        previous: PreviousRun,
        outside: Outside,
        unchanged: Unchanged,
    ) -> None:
        self._storage, self._ledger, self._pipeline = storage, ledger, pipeline
        self._screening, self._stamper = outside.screening, outside.stamper
        self._previous, self._readable, self._unchanged = previous, previous.readable, unchanged

    def compare(self, defers: bool) -> Changes:
        """Puts the sources that may have changed into the ledger, and compares their records.

        Unless it `defers` most new sources, every one has its job or its outcomes afterwards.
        """
        ledger, unchanged = self._ledger, self._unchanged
        stored = unchanged.changed_outcomes()
        ledger.start(unchanged.changed_rows(), stored, self._previous.unpublished_outcomes())
        # Two videos that would get the same file of features are noticed only in one process.
        defers = defers and not self._pipeline.fields_of(FileField)
        sources, rows = ledger.defer_new_sources(EAGER_SOURCES) if defers else (0, 0)
        changes = Changes(total=unchanged.count(), failed=unchanged.count("status = 'failed'"))
        screened = self._screening.records(ledger.eager_rows(), self._stamper, ledger.add_rejection)
        self._add_jobs(changes, (job for each in screened for job in self._changed(changes, *each)))
        # Keys are hashes, so the sources that were looked at are a fair sample.
        changes.source_bytes += (
            sources * changes.source_bytes // max(1, changes.jobs, EAGER_SOURCES)
        )
        pipeline = self._pipeline
        may_be_heavy = pipeline.reads_source or pipeline.annotates or pipeline.device_fields
        changes.heavy = changes.heavy or bool(sources and may_be_heavy)
        changes.jobs += sources
        changes.pending += rows
        changes.total += rows
        return changes

    def _changed(
        self, changes: Changes, source_key: str, records: list[PendingRecord]
    ) -> list[Job]:
        """Returns jobs for the records that differ from their stored outcomes; settles the rest."""
        earlier, changed = self._ledger.previous(source_key), []
        by_key: dict[str, list[Outcome]] = defaultdict(list)
        for old in earlier:
            by_key[old.key].append(old)
        changes.total += len(records)
        for pending in records:
            new, own = pending.outcome, by_key[pending.outcome.key]
            same = (
                o for o in own if staleness.is_unchanged(self._pipeline, o, new, self._readable)
            )
            if pending.rejected:
                self._settle(changes, new, own)
            elif stored := next(same, None):
                place = {"manifest": new.manifest, "line": new.line, "row_digest": new.row_digest}
                self._settle(changes, replace(stored, **place), own)
            else:
                changed.append(pending)
        return self._jobs(changed, earlier)

    def _settle(self, changes: Changes, outcome: Outcome, earlier: Iterable[Outcome] = ()) -> None:
        self._ledger.set_outcome(outcome)
        changes.failed += outcome.status == "failed"
        changes.learned |= all(replace(old, line=outcome.line) != outcome for old in earlier)

    def _jobs(self, records: list[PendingRecord], earlier: list[Outcome]) -> list[Job]:
        jobs = self._screening.jobs(records)
        for job in jobs:
            known = earlier or self._ledger.gone(job.records[0].outcome.source, job.source_bytes)
            digests = {s: digest for old in known for s, digest in old.files.items() if digest}
            job.digests = digests | job.digests
            job.previous = upgrade.upgraded_source(list(map(self._without_unreadable, known)))
        return jobs

    def _add_jobs(self, changes: Changes, jobs: Iterable[Job]) -> None:
        """Recalls what is known of each job, and queues it unless that leaves nothing to do."""
        for chunk in chunks(jobs, AT_ONCE):
            staleness.recall(self._pipeline, self._storage, chunk)
            for job in chunk:
                if job.is_done:
                    for pending in job.records:
                        self._settle(changes, pending.result())
                    continue
                self._ledger.add_job(job)
                changes.jobs += 1
                changes.source_bytes += job.source_bytes
                changes.pending += len(job.records)
                changes.heavy = changes.heavy or job.is_heavy(self._pipeline.device_fields)

    def settle_duplicates(self, changes: Changes) -> bool:
        """Drops the duplicates, once all jobs are done, and returns False.

        If a record that was dropped earlier now has to stay, it gets a job instead, True is
        returned, and this must be called again when that job is done.
        """
        ledger, before = self._ledger, changes.jobs
        while self._pipeline.settings.filter.drops_duplicates and changes.jobs == before:
            duplicates.judge(ledger, self._unchanged, self._pipeline, self._storage)
            if not any(ledger.revived()):
                ledger.drop_duplicates()
                break
            ledger.clear_jobs()
            self._add_jobs(changes, (j for each in ledger.revived() for j in self._revive(*each)))
        return changes.jobs > before

    def _revive(self, source_key: str, keys: set[str]) -> list[Job]:
        ledger, revived = self._ledger, []
        earlier = [*ledger.previous(source_key), *map(ledger.outcome, sorted(keys))]
        rows = [(source_key, ledger.rows_of(source_key))]
        ((_, records),) = self._screening.records(rows, self._stamper, lambda repeat: None)
        for pending in (each for each in records if each.outcome.key in keys):
            if pending.rejected:
                ledger.set_outcome(pending.outcome)
            else:
                revived.append(replace(pending, revived=True))
        return self._jobs(revived, earlier)

    def _without_unreadable(self, old: Outcome) -> Outcome:
        clips = [
            c if c.sample and c.sample.place.file in self._readable else replace(c, sample=None)
            for c in old.clips
        ]
        return replace(old, clips=clips)
