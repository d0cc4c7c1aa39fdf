"""Compares the scanned records with what is stored, and makes a job for each changed source."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare import duplicates, staleness
from clipkiln.engine.compare.ledger import Ledger, Row
from clipkiln.engine.compare.outside import Outside
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.compare.scanning import Scanned, columns_of, with_keys
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput
from clipkiln.filters import first_refusals
from clipkiln.manifests.subtitles import SUBTITLES, read_cues
from clipkiln.records import Rejection, record_span
from clipkiln.store import upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint

T = TypeVar("T")

_Source = tuple[str, list[PendingRecord]]
"""A source's key, and its records."""

_AT_ONCE = 512


@dataclasses.dataclass
class Changes:
    """How much work a comparison has found."""

    jobs: int = 0
    pending: int = 0
    """The number of records in those jobs."""
    failed: int = 0
    """The number of records that are already known to have failed."""
    total: int = 0
    heavy: bool = False
    """Whether any job opens a video or asks a model."""
    learned: bool = False
    """Whether the outcomes differ from the stored ones, even if no sample does."""


class Comparison:
    """Gives every record either its outcome or a job."""

    def __init__(
        self,
        storage: Storage,
        ledger: Ledger,
        pipeline: Pipeline,
        scanned: Scanned,
        previous: PreviousRun,
        outside: Outside,
    ) -> None:
        self._storage, self._ledger, self._pipeline = storage, ledger, pipeline
        self._scanned, self._readable, self._outside = scanned, previous.readable, outside
        self._previous, self._stamper = previous, outside.stamper

    def compare(self, unchanged: Unchanged) -> Changes:
        """Puts the sources that may have changed into the ledger, and compares their records."""
        stored = unchanged.changed_outcomes(), self._previous.unpublished_outcomes()
        self._ledger.start(unchanged.changed_rows(), *stored)
        changes = Changes(total=unchanged.count(), failed=unchanged.count("status = 'failed'"))
        sources = self._stamper.looking_ahead(self._screened(self._keyed_rows()), self._web_path)
        self._add_jobs(changes, (job for each in sources for job in self._changed(changes, *each)))
        return changes

    def _keyed_rows(self) -> Iterator[tuple[str, list[tuple[str, Row]]]]:
        for source_key, rows in self._ledger.rows_by_source():
            entries = list(with_keys(source_key, rows))
            for entry in entries:
                if isinstance(entry, Rejection):
                    self._ledger.add_rejection(entry)
            yield source_key, [entry for entry in entries if not isinstance(entry, Rejection)]

    def _screened(self, sources: Iterable[tuple[str, list[tuple[str, Row]]]]) -> Iterator[_Source]:
        """Makes the pending records, and rejects those that the manifest alone rules out."""
        curation = self._pipeline.curation
        for chunk in _chunks(sources):
            made = [(key, [self._pending(*entry) for entry in rows]) for key, rows in chunk]
            if curation.conditions:
                live = [each for _, records in made for each in records if not each.rejected]
                rows = [curation.record_row(p.record, p.outcome.split, p.class_ids) for p in live]
                for pending, row in zip(live, rows, strict=True):
                    if pending.split_by_content:
                        del row["split"]
                refusals = first_refusals(curation.conditions, rows)
                for pending, refusal in zip(live, refusals, strict=True):
                    if refusal:
                        pending.reject(refusal)
            yield from made

    def _web_path(self, source: _Source) -> str:
        """Returns the source's path, if `_stamp` is going to ask a web server about it."""
        path = next((each.record.path for each in source[1] if not each.rejected), "")
        return path if self._pipeline.reads_source and files.is_web(path) else ""

    def _pending(self, key: str, row: Row) -> PendingRecord:
        record, scanned, settings = row.record, self._scanned, self._pipeline.settings
        outcome = Outcome(
            key=key, source=record.source, manifest=record.manifest, line=record.line, split="",
            fingerprint="", revision=upgrade.REVISION,
            row_digest=row.digest, outside=self._outside.fingerprints.get(record.source, ""),
        )  # fmt: skip
        ids = scanned.class_ids(record), scanned.segment_class_ids(record)
        pending = PendingRecord(record, outcome, *ids, joined=scanned.joins.of(key, record.source))
        try:
            if unlisted := self._outside.lists.refusal(record.source):
                raise unlisted
            if split := self._outside.splits.get(record.source):
                record = dataclasses.replace(record, split=split)
            pending.outcome = replace(outcome, split=settings.split.of(record))
            by_content = settings.split.goes_by_content(record)
            pending.split_by_content = by_content and self._pipeline.reads_source
        except BadInput as error:
            pending.reject(error)
        pending.outcome = replace(pending.outcome, meta=pending.columns())
        return pending

    def _stamp(self, pending: PendingRecord) -> None:
        """Stamps the record's files and fingerprints it, or rejects it if one is missing."""
        pipeline, record, stamp = self._pipeline, pending.record, self._stamper.stamp
        try:
            with pipeline.reading_input():
                stamps = {record.path: stamp(record.path)} if pipeline.reads_source else {}
                pending.files = [dict(field.files(record)) for field in pipeline.fields]
                stamps |= {path: stamp(path) for paths in pending.files for path in paths.values()}
                if SUBTITLES in self._scanned.clip_columns and SUBTITLES in record.files:
                    pending.cues = read_cues(record.files[SUBTITLES])
        except BadInput as error:
            return pending.reject(type(error)(error.reason, files.redact(error.message)))
        pending.stamps = {path: found.token for path, found in stamps.items()}
        pending.cuts_segments = pipeline.cuts_segments(record)
        columns, ids = columns_of(record), (pending.class_ids, pending.segment_class_ids)
        split = pipeline.settings.split if pending.split_by_content else pending.outcome.split
        others = (
            [list(paths) for paths in pending.files],
            record.path if pipeline.whole_record_fields else None,
            [pending.outcome.outside, pending.alone] if pending.outcome.outside else [],
            [(row.key, row.start, row.end, row.cells) for row in pending.joined],
            pending.cues,
        )
        pending.outcome = replace(
            pending.outcome,
            fingerprint=fingerprint(pipeline.identity, columns, split, ids, others),
            span=fingerprint(columns[0])[:12] if any(columns[0]) else "",
            classes=[number for number in (*ids[0], *(ids[1] or ())) if number >= 0],
            files=dict.fromkeys(pending.stamps.values(), ""),
            source_bytes=next((found.size for found in stamps.values()), 0),
        )

    def _changed(
        self, changes: Changes, source_key: str, records: list[PendingRecord]
    ) -> list[Job]:
        """Returns jobs for the records that differ from their stored outcomes; settles the rest."""
        earlier, changed = self._ledger.previous(source_key), []
        by_key: dict[str, list[Outcome]] = defaultdict(list)
        for old in earlier:
            by_key[old.key].append(old)
        changes.total += len(records)
        alone = len({record_span(pending.record) for pending in records}) == 1
        for pending in records:
            pending.alone = alone
            if not pending.rejected:
                self._stamp(pending)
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
        by_path: dict[str, list[PendingRecord]] = defaultdict(list)
        for pending in records:  # manifests in two folders may give two files the same name
            by_path[pending.record.path].append(pending)
        jobs = []
        for path, group in by_path.items():
            first = group[0].outcome
            known = earlier or self._ledger.gone(first.source, first.source_bytes)
            digests = {s: digest for old in known for s, digest in old.files.items() if digest}
            previous = [upgrade.upgraded(self._without_unreadable(old)) for old in known]
            stamps = (stamp for pending in group for stamp in pending.stamps.values())
            digests |= {s: self._outside.digests[s] for s in stamps if s in self._outside.digests}
            jobs.append(Job(first.key, path, group, previous, digests))
        return jobs

    def _add_jobs(self, changes: Changes, jobs: Iterable[Job]) -> None:
        """Recalls what is known of each job, and queues it unless that leaves nothing to do."""
        for chunk in _chunks(jobs):
            staleness.recall(self._pipeline, self._storage, chunk)
            for job in chunk:
                if job.is_done:
                    for pending in job.records:
                        self._settle(changes, pending.result())
                    continue
                self._ledger.add_job(job)
                changes.jobs += 1
                changes.pending += len(job.records)
                changes.heavy = changes.heavy or job.is_heavy(self._pipeline.device_fields)

    def settle_duplicates(self, changes: Changes) -> bool:
        """Drops the duplicates, once all jobs are done, and returns False.

        If a record that was dropped earlier now has to stay, it gets a job instead, True is
        returned, and this must be called again when that job is done.
        """
        ledger, before = self._ledger, changes.jobs
        while self._pipeline.settings.filter.drops_duplicates and changes.jobs == before:
            duplicates.judge(ledger, self._pipeline, self._storage)
            if not any(ledger.revived()):
                ledger.drop_duplicates()
                break
            ledger.clear_jobs()
            self._add_jobs(changes, (j for each in ledger.revived() for j in self._revive(*each)))
        return changes.jobs > before

    def _revive(self, source_key: str, keys: set[str]) -> list[Job]:
        ledger, revived = self._ledger, []
        earlier = [*ledger.previous(source_key), *map(ledger.outcome, sorted(keys))]
        for entry in with_keys(source_key, ledger.rows_of(source_key)):
            if not isinstance(entry, Rejection) and entry[0] in keys:
                self._stamp(pending := replace(self._pending(*entry), revived=True))
                if pending.rejected:
                    ledger.set_outcome(pending.outcome)
                else:
                    revived.append(pending)
        return self._jobs(revived, earlier)

    def _without_unreadable(self, old: Outcome) -> Outcome:
        clips = [
            c if c.sample and c.sample.place.file in self._readable else replace(c, sample=None)
            for c in old.clips
        ]
        return replace(old, clips=clips)


def _chunks(items: Iterable[T]) -> Iterator[list[T]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, _AT_ONCE)):
        yield chunk
