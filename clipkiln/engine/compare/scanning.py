"""Reads the manifests into the run's tables, and gives each record its key and class ids."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from clipkiln import files
from clipkiln.annotations.joins import Joins
from clipkiln.conf.schema import Settings
from clipkiln.engine.compare.classes import number_classes
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.jobs import Row
from clipkiln.errors import UsageError
from clipkiln.features.streams import stream_folder
from clipkiln.manifests import Scan, ScanOptions
from clipkiln.manifests.options import Purpose
from clipkiln.manifests.subtitles import SUBTITLES
from clipkiln.records import Record, Rejection, record_span
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import parameters


@dataclass
class Scanned:
    """What a scan has learned about the manifests as a whole."""

    formats: dict[str, str]
    notes: list[str]
    classes: dict[str, int]
    labelled: bool
    segmented: bool
    uncaptioned: int
    extra_columns: set[str]
    names_some_splits: bool
    """Whether some records name their split, and others do not."""
    joins: Joins
    clip_columns: dict[str, str]
    """The type of each column that differs from clip to clip: from a join, or subtitles."""

    def class_ids(self, record: Record) -> list[int]:
        ids = [
            self.classes[one] if isinstance(one, str) else self.classes.get(str(one), one)
            for one in record.labels
        ]
        return ids or ([-1] if self.labelled else [])

    def segment_class_ids(self, record: Record) -> list[int] | None:
        ids = [self.classes[one.label] if one.label else -1 for one in record.segments]
        return ids if self.segmented else None


def open_scan(settings: Settings) -> Scan:
    inputs = [settings.input] if isinstance(settings.input, str) else settings.input
    options = {name: getattr(settings, name) for name in parameters(ScanOptions)}
    if (streams := settings.features.folders) and (not inputs or set(inputs) <= set(streams)):
        options["format"] = {"_target_": "clipkiln.features.streams.Names", "streams": streams}
        inputs = [stream_folder(streams[0])]
    if not inputs:
        raise UsageError("No input is given. Add input=clips.csv, or input=FOLDER.")
    writes_captions = settings.captioner.model or settings.text.template
    purpose = Purpose(
        settings.text.store and not writes_captions, settings.split.default == "train"
    )
    return Scan(inputs, ScanOptions(**options), purpose)


def format_notes(formats: dict[str, str]) -> list[str]:
    return [f"{files.redact(given)} was read as {name}." for given, name in formats.items()]


def scan_into(
    unchanged: Unchanged,
    ledger: Ledger,
    scan: Scan,
    settings: Settings,
    known_classes: dict[str, int] | None,
    annotated: Collection[str],
) -> Scanned:
    """Reads every row. `known_classes` are those of the dataset, or None for a first build.

    `annotated` are the columns that annotators give, which a join does not replace.
    """
    for entry in scan.tables():
        if isinstance(entry, Rejection):
            ledger.add_rejection(entry)
        else:
            unchanged.add_rows(entry)
    if scan.questions:
        raise UsageError(scan.questions[0])
    for name in sorted({*settings.paired, *filter(None, [settings.split.by])} - scan.extra_columns):
        raise UsageError(
            f"No record has the column {name!r} that paired or split.by names. clipkiln scan "
            "shows the columns, under extra."
        )
    tables = [settings.join] if isinstance(settings.join, str) else settings.join
    joins = Joins(tables, [*scan.extra_columns, *annotated])
    classes, class_notes = number_classes(scan, settings, known_classes or {})
    notes = [*scan.notes, *class_notes]
    facts = (bool(scan.labels), scan.segmented, scan.uncaptioned, scan.extra_columns)
    names_some = any(scan.splits) and not all(scan.splits)
    subtitled = scan.subtitled and SUBTITLES not in scan.extra_columns
    clip_columns = joins.types | ({SUBTITLES: "string"} if subtitled else {})
    return Scanned(scan.formats, notes, classes, *facts, names_some, joins, clip_columns)


def columns_of(record: Record) -> Any:
    """Returns all that a record says, apart from where it and its files are."""
    span = record_span(record)
    captions = (record.caption, *record.variants) if record.variants else record.caption
    return span, captions, record.labels, record.split, record.segments, record.extra


def row_identity(record: Record) -> str:
    """Returns a fingerprint that is equal for duplicate rows, of which only the first is used."""
    return fingerprint(record.source, record.path, record.files, columns_of(record))


def with_keys(source_key: str, rows: list[Row]) -> Iterator[tuple[str, Row] | Rejection]:
    """Yields one source's rows with their keys, and a rejection for each duplicate row.

    A key depends on neither row order nor, for a span's only record, on its other columns.
    """
    distinct: dict[str, Row] = {}
    for row in rows:
        record = row.record
        first = distinct.setdefault(row_identity(record) if rows[1:] else "", row).record
        if first is not record:
            place = "line " if first.manifest == record.manifest else f"{first.manifest}:"
            yield Rejection(
                source=record.source,
                manifest=record.manifest,
                line=record.line,
                status="filtered",
                reason="duplicate_row",
                message=f"{record.source}: the row repeats {place}{first.line}, and is used once.",
            )
    by_span = defaultdict(list)
    for row in distinct.values():
        by_span[record_span(row.record)].append(row)
    for span, twins in by_span.items():
        seen: Counter[str] = Counter()
        for row in sorted(twins, key=lambda r: (r.record.path, sorted(r.record.files.items()))):
            columns = fingerprint(columns_of(row.record)) if twins[1:] else ""
            seen[columns] += 1
            yield source_key + fingerprint(span, columns, seen[columns])[:12], row
