"""Turns a source's rows into pending records: keyed, screened by the filters, and stamped.

It needs no stored outcome, so for sources that are new it can run wherever their batch does.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare.scanning import Scanned, columns_of, with_keys
from clipkiln.engine.jobs import Job, PendingRecord, Row, SourceRows
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput
from clipkiln.filters import SourceLists, first_refusals
from clipkiln.manifests.subtitles import SUBTITLES, read_cues
from clipkiln.records import Rejection, record_span
from clipkiln.store import upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.util.hashing import fingerprint
from clipkiln.util.walking import chunks

Screened = tuple[str, list[PendingRecord]]
"""A source's key, and its records."""

AT_ONCE = 512
"""So many sources are enough for filters to be applied in columns."""


@dataclasses.dataclass(frozen=True)
class Screening:
    """All that is known about the rows as a whole. It is pickled once to each node."""

    pipeline: Pipeline
    scanned: Scanned
    lists: SourceLists
    splits: Mapping[str, str]
    """The split that a source takes from a copy, by source."""
    outside: Mapping[str, str]
    """Each source's `Outcome.outside`, unless that is empty."""
    digests: Mapping[str, str]
    """The content digests that have been found on the way, by stamp."""

    def records(
        self,
        sources: Iterable[SourceRows],
        stamper: files.Stamper,
        on_repeat: Callable[[Rejection], None],
    ) -> Iterator[Screened]:
        """Yields each source's records, which are either stamped or rejected."""
        screened = self._screened(sources, on_repeat)
        for source_key, records in stamper.looking_ahead(screened, self._web_path):
            alone = len({record_span(pending.record) for pending in records}) == 1
            for pending in records:
                pending.alone = alone
                if not pending.rejected:
                    self._stamp(pending, stamper)
            yield source_key, records

    def jobs(self, records: Iterable[PendingRecord]) -> list[Job]:
        """Returns the jobs for one source's stamped records, as if nothing were stored of it."""
        by_path: dict[str, list[PendingRecord]] = defaultdict(list)
        for pending in records:  # manifests in two folders may give two files the same name
            by_path[pending.record.path].append(pending)
        jobs = []
        for path, group in by_path.items():
            stamps = (stamp for pending in group for stamp in pending.stamps.values())
            digests = {stamp: self.digests[stamp] for stamp in stamps if stamp in self.digests}
            jobs.append(Job(group[0].outcome.key, path, group, [], digests))
        return jobs

    def _screened(
        self, sources: Iterable[SourceRows], on_repeat: Callable[[Rejection], None]
    ) -> Iterator[Screened]:
        """Makes the pending records, and rejects those that the manifest alone rules out."""
        curation = self.pipeline.curation
        for chunk in chunks(sources, AT_ONCE):
            made: list[Screened] = []
            for source_key, encoded in chunk:
                made.append((source_key, []))
                for entry in with_keys(source_key, list(map(Row.decode, encoded))):
                    if isinstance(entry, Rejection):
                        on_repeat(entry)
                    else:
                        made[-1][1].append(self._pending(*entry))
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

    def _web_path(self, source: Screened) -> str:
        """Returns the source's path, if `_stamp` is going to ask a web server about it."""
        path = next((each.record.path for each in source[1] if not each.rejected), "")
        return path if self.pipeline.reads_source and files.is_web(path) else ""

    def _pending(self, key: str, row: Row) -> PendingRecord:
        record, scanned, settings = row.record, self.scanned, self.pipeline.settings
        outcome = Outcome(
            key=key, source=record.source, manifest=record.manifest, line=record.line, split="",
            fingerprint="", revision=upgrade.REVISION,
            row_digest=row.digest, outside=self.outside.get(record.source, ""),
        )  # fmt: skip
        ids = scanned.class_ids(record), scanned.segment_class_ids(record)
        pending = PendingRecord(record, outcome, *ids, joined=scanned.joins.of(key, record.source))
        try:
            if unlisted := self.lists.refusal(record.source):
                raise unlisted
            if split := self.splits.get(record.source):
                record = dataclasses.replace(record, split=split)
            pending.outcome = replace(outcome, split=settings.split.of(record))
            by_content = settings.split.goes_by_content(record)
            pending.split_by_content = by_content and self.pipeline.reads_source
        except BadInput as error:
            pending.reject(error)
        pending.outcome = replace(pending.outcome, meta=pending.columns())
        return pending

    def _stamp(self, pending: PendingRecord, stamper: files.Stamper) -> None:
        """Stamps the record's files and fingerprints it, or rejects it if one is missing."""
        pipeline, record, stamp = self.pipeline, pending.record, stamper.stamp
        try:
            with pipeline.reading_input():
                stamps = {record.path: stamp(record.path)} if pipeline.reads_source else {}
                pending.files = [dict(field.files(record)) for field in pipeline.fields]
                stamps |= {path: stamp(path) for paths in pending.files for path in paths.values()}
                if SUBTITLES in self.scanned.clip_columns and SUBTITLES in record.files:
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
