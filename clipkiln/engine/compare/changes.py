"""Compares the scanned records with what is stored, and makes a job for each changed source."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare import duplicates, reuse
from clipkiln.engine.compare.ledger import Ledger, Row
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.compare.scanning import Scanned, columns_of, with_keys
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput
from clipkiln.fields.base import Field
from clipkiln.records import Rejection
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint


@dataclass
class Changes:
    """How much work a comparison has found."""

    jobs: int = 0
    pending: int = 0
    """The number of records in those jobs."""
    failed: int = 0
    """The number of records that are already known to have failed."""
    total: int = 0
    learned: bool = False
    """Whether storing the outcomes would let the next run compare more of them in columns."""


class Comparison:
    """Gives every record either its outcome or a job."""

    def __init__(
        self, ledger: Ledger, pipeline: Pipeline, scanned: Scanned, previous: PreviousRun
    ) -> None:
        self._ledger, self._pipeline, self._scanned = ledger, pipeline, scanned
        self._previous, self._readable = previous, previous.readable
        self._stamper = files.Stamper()

    def compare(self, unchanged: Unchanged) -> Changes:
        self._fill_ledger(unchanged)
        ledger = self._ledger
        changes = Changes(total=unchanged.count(), failed=unchanged.count("status = 'failed'"))
        for source_key, rows in self._stamper.looking_ahead(ledger.rows_by_source(), self._path):
            earlier = ledger.previous(source_key)
            by_key: dict[str, list[Outcome]] = {}
            for old in earlier:
                by_key.setdefault(old.key, []).append(old)
            changed = []
            for entry in with_keys(source_key, rows):
                if isinstance(entry, Rejection):
                    ledger.add_rejection(entry)
                    continue
                changes.total += 1
                pending, own = self._pending(*entry), by_key.get(entry[0], ())
                if (outcome := self._settled(pending, own)) is None:
                    changed.append(pending)
                    continue
                ledger.set_outcome(outcome)
                changes.learned |= all(old.row_digest != outcome.row_digest for old in own)
                if outcome.status == "failed":
                    changes.failed += 1
            self._add_jobs(changes, changed, earlier)
        return changes

    def _fill_ledger(self, unchanged: Unchanged) -> None:
        """Puts the sources that may have changed into the ledger, with their earlier outcomes."""
        previous, edits = self._previous, self._pipeline.curation.edits
        version = None if self._pipeline.settings.retry_failed else previous.sound_version
        unchanged.match(previous.records_folder, version, self._context(), self._readable)
        if edits.rows:
            unchanged.mark_changed(filter(edits.of, unchanged.sources()))
        unchanged.check_stamps(self._stamper)
        unchanged.settle()
        self._ledger.add_rows(unchanged.changed_rows())
        self._ledger.add_previous(unchanged.changed_outcomes(), previous.unpublished_outcomes())

    def _context(self) -> str:
        """Fingerprints all that `_pending` goes by, apart from the row, its stamp and its edits.

        It is empty if a record's outcome may depend on other files or on other records.
        """
        pipeline, scanned, filters = self._pipeline, self._scanned, self._pipeline.settings.filter
        names_files = any(type(field).files is not Field.files for field in pipeline.fields)
        if names_files or filters.drops_duplicates:
            return ""
        ids = (scanned.classes, scanned.labelled, scanned.segmented)
        return fingerprint(pipeline.identity, pipeline.settings.split, filters.lists, ids)[:16]

    def _path(self, source: tuple[str, list[Row]]) -> str:
        """Returns the source's path, if `_pending` is going to ask a web server about it."""
        record = source[1][0].record
        if not (self._pipeline.reads_source and files.is_web(record.path)):
            return ""
        try:
            self._pipeline.curation.check_record(record)
        except BadInput:
            return ""
        return record.path

    def settle_duplicates(self, storage: Storage) -> Changes:
        """Drops the duplicates, once all jobs are done.

        If a record that was dropped earlier now has to stay, it gets a job instead, and this
        must be called again when that is done.
        """
        ledger, filters, changes = self._ledger, self._pipeline.settings.filter, Changes()
        while filters.drops_duplicates and not changes.jobs:
            duplicates.judge(ledger, self._pipeline, storage)
            if not any(ledger.revived()):
                ledger.drop_duplicates()
                break
            ledger.clear_jobs()
            for source_key, keys in ledger.revived():
                self._revive(changes, source_key, keys)
        return changes

    def _revive(self, changes: Changes, source_key: str, keys: set[str]) -> None:
        ledger, revived = self._ledger, []
        for entry in with_keys(source_key, ledger.rows_of(source_key)):
            if not isinstance(entry, Rejection) and entry[0] in keys:
                pending = replace(self._pending(*entry), revived=True)
                if pending.rejected:
                    ledger.set_outcome(pending.outcome)
                else:
                    revived.append(pending)
        earlier = [*ledger.previous(source_key), *map(ledger.outcome, sorted(keys))]
        self._add_jobs(changes, revived, earlier)

    def _pending(self, key: str, row: Row) -> PendingRecord:
        """Stamps the record's files, and rejects it if that needs no file to be opened."""
        pipeline, curation, stamp = self._pipeline, self._pipeline.curation, self._stamper.stamp
        record = row.record
        edits = curation.edits_of(record)
        outcome = Outcome(
            key=key, source=record.source, manifest=record.manifest, line=record.line, split="",
            fingerprint="", row_digest="" if edits else row.digest,
        )  # fmt: skip
        try:
            curation.check_record(record)
            split = pipeline.settings.split.of(record)
            with pipeline.reading_input():
                stamps = {record.path: stamp(record.path)} if pipeline.reads_source else {}
                read = [dict(field.files(record)) for field in pipeline.fields]
                stamps |= {path: stamp(path) for paths in read for path in paths.values()}
        except BadInput as error:
            outcome = outcome.rejected(error.status, error.reason, files.redact(error.message))
            return PendingRecord(record, outcome, [], None, [], {})
        ids = (self._scanned.class_ids(record), self._scanned.segment_class_ids(record))
        roles, columns = [list(paths) for paths in read], columns_of(record)
        # Released versions gave a user's field one value for all spans of a video.
        mended = ["spans"] if pipeline.whole_record_fields and any(columns[0]) else []
        if cuts := pipeline.cuts_segments(record):  # and each clip all of its video's segments
            mended.append("own segments")
        outcome = replace(
            outcome,
            split=split,
            fingerprint=fingerprint(pipeline.identity, columns, split, ids, roles, *mended, *edits),
            span=fingerprint(columns[0])[:12] if any(columns[0]) else "",
            classes=[one for one in (*ids[0], *(ids[1] or ())) if one >= 0],
            files={one.token: "" for one in stamps.values()},
            source_bytes=next((one.size for one in stamps.values()), 0),
        )
        tokens = {path: one.token for path, one in stamps.items()}
        return PendingRecord(record, outcome, *ids, read, tokens, cuts_segments=cuts)

    def _settled(self, pending: PendingRecord, earlier: Iterable[Outcome]) -> Outcome | None:
        """Returns the record's outcome if it needs no job."""
        new = pending.outcome
        if pending.rejected:
            return new
        for old in earlier:
            if reuse.is_unchanged(self._pipeline, old, new, self._readable):
                return replace(old, manifest=new.manifest, line=new.line, row_digest=new.row_digest)
        return None

    def _add_jobs(
        self, changes: Changes, records: list[PendingRecord], earlier: list[Outcome]
    ) -> None:
        by_path: dict[str, list[PendingRecord]] = {}
        for pending in records:  # manifests in two folders may give two files the same name
            by_path.setdefault(pending.record.path, []).append(pending)
        for path, group in by_path.items():
            first = group[0].outcome
            known = earlier or self._ledger.gone(first.source, first.source_bytes)
            digests = {
                stamp: digest for old in known for stamp, digest in old.files.items() if digest
            }
            previous = [self._without_unreadable(old) for old in known]
            self._ledger.add_job(Job(first.key, path, group, previous, digests))
            changes.jobs += 1
            changes.pending += len(group)

    def _without_unreadable(self, old: Outcome) -> Outcome:
        clips = [
            c if c.sample and c.sample.place.file in self._readable else replace(c, sample=None)
            for c in old.clips
        ]
        return replace(old, clips=clips)
