"""The ledger: the rows, jobs and outcomes of the sources that have changed.

It lies in a temporary file, so that memory stays flat.
"""

import itertools
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from clipkiln import files
from clipkiln.engine.jobs import Batch, Job
from clipkiln.records import Record, Rejection
from clipkiln.store import outcomes
from clipkiln.store.outcomes import Outcome
from clipkiln.util.hashing import fingerprint

SOURCE_KEY_LENGTH = 16
"""A record's key begins with this many characters that stand for its source."""

_BATCH_BYTES = 2_000_000_000

_SETUP = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;
CREATE TABLE rejections (manifest TEXT, line INT, rejection BLOB);
"""
_TABLES = """
DROP TABLE IF EXISTS rows; DROP TABLE IF EXISTS previous; DROP TABLE IF EXISTS gone;
DROP TABLE IF EXISTS outcomes; DROP TABLE IF EXISTS jobs; DROP TABLE IF EXISTS verdicts;
CREATE TABLE rows (source TEXT, row BLOB);
CREATE TABLE previous (source TEXT, key TEXT, name TEXT, published INT, built INT, outcome BLOB);
CREATE TABLE outcomes (key TEXT PRIMARY KEY, outcome BLOB);
CREATE TABLE jobs (job BLOB);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, message TEXT);
"""


class Row(NamedTuple):
    record: Record
    digest: str
    """What its outcome gets as `row_digest`."""


_decode_row = msgspec.json.Decoder(Row).decode


class Ledger:
    def __init__(self) -> None:
        # An empty name gives a private file that vanishes with the process, however that ends.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SETUP)
        self._reading = self._db.cursor()
        self._from_scan: int | None = None
        """How many of the rejections come from the scan."""
        self._batch_numbers = itertools.count(1)

    def close(self) -> None:
        self._db.close()

    def _column(self, query: str, *values: Any) -> Iterator[Any]:
        return (row[0] for row in self._db.execute(query, values))

    def start(
        self, rows: Iterable[Row], published: Iterable[Outcome], unpublished: Iterable[Outcome]
    ) -> None:
        """Begins a comparison of these rows with these outcomes. Any earlier try is forgotten."""
        self._reading.close()  # a table that is being read cannot be dropped
        self._db.executescript(_TABLES)
        if self._from_scan is None:
            self._from_scan = next(self._column("SELECT count(*) FROM rejections"))
        self._db.execute("DELETE FROM rejections WHERE rowid > ?", [self._from_scan])
        encoded = (
            (fingerprint(row.record.source)[:SOURCE_KEY_LENGTH], outcomes.encode(row))
            for row in rows
        )
        self._db.executemany("INSERT INTO rows VALUES (?, ?)", encoded)
        self._db.execute("CREATE INDEX rows_by_source ON rows (source)")
        self._add_previous(published, unpublished)

    def rows_by_source(self) -> Iterator[tuple[str, list[Row]]]:
        """Yields the sources in key order, each with its rows in the manifests' order."""
        self._reading = self._db.execute("SELECT source, row FROM rows ORDER BY source, rowid")
        for source, group in itertools.groupby(self._reading, lambda row: row[0]):
            yield source, [_decode_row(row[1]) for row in group]

    def rows_of(self, source: str) -> list[Row]:
        query = "SELECT row FROM rows WHERE source = ? ORDER BY rowid"
        return list(map(_decode_row, self._column(query, source)))

    def _add_previous(self, published: Iterable[Outcome], unpublished: Iterable[Outcome]) -> None:
        rows = (
            (
                old.key[:SOURCE_KEY_LENGTH],
                old.key,
                f"{old.source_bytes} {files.name(old.source)}",
                flag,
                old.status == "built",
                outcomes.encode(old),
            )
            for flag, group in ((True, published), (False, unpublished))
            for old in group
        )
        self._db.executemany("INSERT INTO previous VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._db.execute("CREATE INDEX previous_by_source ON previous (source)")
        self._db.execute(
            "CREATE TABLE gone AS SELECT name, outcome FROM previous "
            "WHERE source NOT IN (SELECT source FROM rows)"
        )
        self._db.execute("CREATE INDEX gone_by_name ON gone (name)")

    def previous(self, source: str) -> list[Outcome]:
        """Returns the source's earlier outcomes, the published ones first."""
        query = "SELECT outcome FROM previous WHERE source = ? ORDER BY rowid"
        return list(map(outcomes.decode, self._column(query, source)))

    def gone(self, source: str, size: int) -> list[Outcome]:
        """Returns the outcomes of unlisted sources of this name and size, which may have moved."""
        query = "SELECT outcome FROM gone WHERE name = ? LIMIT 1000"
        return list(map(outcomes.decode, self._column(query, f"{size} {files.name(source)}")))

    def published(self) -> Iterator[Outcome]:
        """Yields the changed sources' built records in the current version, in key order."""
        query = "SELECT outcome FROM previous WHERE published AND built ORDER BY rowid"
        return map(outcomes.decode, self._column(query))

    def set_outcome(self, outcome: Outcome) -> None:
        row = (outcome.key, outcomes.encode(outcome))
        self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", row)

    def outcome(self, key: str) -> Outcome:
        return outcomes.decode(
            next(self._column("SELECT outcome FROM outcomes WHERE key = ?", key))
        )

    def outcomes(self) -> Iterator[Outcome]:
        return map(outcomes.decode, self._column("SELECT outcome FROM outcomes ORDER BY key"))

    def add_job(self, job: Job) -> None:
        self._db.execute("INSERT INTO jobs VALUES (?)", (pickle.dumps(job),))

    def clear_jobs(self) -> None:
        self._db.execute("DELETE FROM jobs")

    def jobs(self) -> Iterator[Job]:
        """Yields the jobs in key order, which is the order of their samples in the shards."""
        return map(pickle.loads, self._column("SELECT job FROM jobs ORDER BY rowid"))

    def batches(self, size: int, least: int) -> Iterator[Batch]:
        """Yields the jobs, `size` at a time.

        A batch keeps its downloads until it is written, so one of large sources ends early, once
        it has `least` jobs.
        """
        jobs: list[Job] = []
        held = 0
        for job in self.jobs():
            jobs.append(job)
            held += job.source_bytes
            if len(jobs) == size or (held > _BATCH_BYTES and len(jobs) >= least):
                yield Batch(next(self._batch_numbers), jobs)
                jobs, held = [], 0
        if jobs:
            yield Batch(next(self._batch_numbers), jobs)

    def set_verdicts(self, verdicts: Iterable[tuple[str, str | None]]) -> None:
        """Notes, by key, why each duplicate goes, or None for a former one that now stays."""
        self._db.execute("DELETE FROM verdicts")
        self._db.executemany("INSERT INTO verdicts VALUES (?, ?)", verdicts)

    def revived(self) -> Iterator[tuple[str, set[str]]]:
        """Yields each source that has former duplicates, with their keys."""
        keys = self._column("SELECT key FROM verdicts WHERE message IS NULL ORDER BY key")
        for source, group in itertools.groupby(keys, lambda key: key[:SOURCE_KEY_LENGTH]):
            yield source, set(group)

    def drop_duplicates(self) -> None:
        query = "SELECT key, message FROM verdicts WHERE message IS NOT NULL"
        for key, message in self._db.execute(query):
            self.set_outcome(self.outcome(key).rejected("filtered", outcomes.DUPLICATE, message))

    def add_rejection(self, rejection: Rejection) -> None:
        row = (rejection.manifest, rejection.line, outcomes.encode(rejection))
        self._db.execute("INSERT INTO rejections VALUES (?, ?, ?)", row)

    def rejections(self) -> Iterator[Rejection]:
        query = "SELECT rejection FROM rejections ORDER BY manifest, line, rowid"
        return map(msgspec.json.Decoder(Rejection).decode, self._column(query))
