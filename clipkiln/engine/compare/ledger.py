"""The ledger: the rows, jobs and outcomes of the sources that have changed.

It lies in a temporary file, so that memory stays flat.
"""

import itertools
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

import msgspec

from clipkiln import files
from clipkiln.engine.jobs import Batch, Job, RowCells, SourceRows
from clipkiln.records import Rejection
from clipkiln.store import outcomes
from clipkiln.store.outcomes import Outcome
from clipkiln.util.hashing import fingerprint
from clipkiln.util.walking import chunks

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
DROP TABLE IF EXISTS early;
CREATE TABLE rows (number INTEGER PRIMARY KEY, source TEXT, row BLOB);
CREATE TABLE previous (
    source TEXT, key TEXT, name TEXT, size INT, published INT, built INT, outcome BLOB);
CREATE TABLE early (source TEXT PRIMARY KEY);
CREATE TABLE outcomes (key TEXT PRIMARY KEY, outcome BLOB);
CREATE TABLE jobs (job BLOB);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, message TEXT);
"""
_OF_PREVIOUS = """
CREATE INDEX previous_by_source ON previous (source);
CREATE INDEX previous_by_key ON previous (key);
CREATE TABLE gone AS SELECT name, size, outcome FROM previous
    WHERE source NOT IN (SELECT source FROM rows);
CREATE INDEX gone_by_name ON gone (name, size);
"""


class Ledger:
    def __init__(self) -> None:
        # An empty name gives a private file that vanishes with the process, however that ends.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_SETUP)
        self._reading = self._db.cursor()
        self._from_scan: int | None = None
        """How many of the rejections come from the scan."""
        self._eager, self._deferred = "true", "false"
        """The conditions in SQL that divide the rows."""
        self._batch_numbers = itertools.count(1)

    def close(self) -> None:
        self._db.close()

    def _column(self, query: str, *values: Any) -> Iterator[Any]:
        return (row[0] for row in self._db.execute(query, values))

    def start(
        self, rows: Iterable[RowCells], published: Iterable[Outcome], unpublished: Iterable[Outcome]
    ) -> None:
        """Begins a comparison of these rows with these outcomes. Any earlier try is forgotten."""
        self._reading.close()  # a table that is being read cannot be dropped
        self._db.executescript(_TABLES)
        if self._from_scan is None:
            self._from_scan = next(self._column("SELECT count(*) FROM rejections"))
        self._db.execute("DELETE FROM rejections WHERE rowid > ?", [self._from_scan])
        self._add_rows(rows)
        # With the rows in it, the index is read from end to end, and never the table.
        self._db.execute("CREATE INDEX rows_by_source ON rows (source, number, row)")
        self._add_previous(published, True)
        self._add_previous(unpublished, False)
        self._db.executescript(_OF_PREVIOUS)
        self._eager, self._deferred = "true", "false"

    def defer_new_sources(self, eager: int) -> tuple[int, int]:
        """Leaves all but `eager` of the new sources to `batches`; counts them and their rows.

        One that has the name of a source which is gone is not new, since it may have moved.
        """
        self._db.execute("INSERT INTO early SELECT DISTINCT source FROM previous")
        if next(self._column("SELECT count(*) FROM gone")):
            self._db.create_function("name", 1, _file_name)
            moved = "SELECT source FROM rows WHERE name(row) IN (SELECT name FROM gone)"
            self._db.execute(f"INSERT OR IGNORE INTO early {moved}")
        new = "SELECT DISTINCT source FROM rows WHERE source NOT IN early ORDER BY source"
        for first in self._column(f"{new} LIMIT 1 OFFSET ?", eager):
            self._deferred = f"source >= '{first}' AND source NOT IN early"
            self._eager = f"source < '{first}' OR source IN early"
        query = f"SELECT count(DISTINCT source), count(*) FROM rows WHERE {self._deferred}"
        sources, rows = self._db.execute(query).fetchone()
        return sources, rows

    def eager_rows(self) -> Iterator[SourceRows]:
        """Yields the sources that are not deferred in key order, with their rows as listed."""
        return self._rows_by_source(self._eager)

    def _rows_by_source(self, condition: str) -> Iterator[SourceRows]:
        query = f"SELECT source, row FROM rows WHERE {condition} ORDER BY source, number"
        self._reading = self._db.execute(query)
        for source, group in itertools.groupby(self._reading, itemgetter(0)):
            yield source, [row for _, row in group]

    def rows_of(self, source: str) -> list[bytes]:
        return list(self._column("SELECT row FROM rows WHERE source = ? ORDER BY number", source))

    def adopt(self, rows: Iterable[RowCells], published: Iterable[Outcome]) -> None:
        """Adds sources that have not changed, with the outcomes that they keep for now."""
        (last,) = self._column("SELECT coalesce(max(rowid), 0) FROM previous")
        self._add_rows(rows)
        self._add_previous(published, True)
        copy = "INSERT OR REPLACE INTO outcomes SELECT key, outcome FROM previous WHERE rowid > ?"
        self._db.execute(copy, [last])

    def _add_rows(self, rows: Iterable[RowCells]) -> None:
        encode = msgspec.msgpack.Encoder().encode
        encoded = ((fingerprint(row[0])[:SOURCE_KEY_LENGTH], encode(row)) for row in rows)
        self._db.executemany("INSERT INTO rows VALUES (NULL, ?, ?)", encoded)

    def _add_previous(self, earlier: Iterable[Outcome], published: bool) -> None:
        rows = (
            (
                old.key[:SOURCE_KEY_LENGTH], old.key, files.name(old.source), old.source_bytes,
                published, old.status == "built", outcomes.encode(old),
            )
            for old in earlier
        )  # fmt: skip
        self._db.executemany("INSERT INTO previous VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def earlier(self) -> Iterator[Outcome]:
        """Yields every earlier outcome, of sources that are gone too."""
        return map(outcomes.decode, self._column("SELECT outcome FROM previous"))

    def previous(self, source: str) -> list[Outcome]:
        """Returns the source's earlier outcomes, the published ones first."""
        query = "SELECT outcome FROM previous WHERE source = ? ORDER BY rowid"
        return list(map(outcomes.decode, self._column(query, source)))

    def gone(self, source: str, size: int) -> list[Outcome]:
        """Returns the outcomes of unlisted sources of this name and size, which may have moved."""
        query = "SELECT outcome FROM gone WHERE name = ? AND size = ? LIMIT 1000"
        return list(map(outcomes.decode, self._column(query, files.name(source), size)))

    def published(self) -> Iterator[Outcome]:
        """Yields the changed sources' built records in the current version, in key order."""
        query = "SELECT outcome FROM previous WHERE published AND built ORDER BY key"
        return map(outcomes.decode, self._column(query))

    def set_outcome(self, outcome: Outcome) -> None:
        self.set_encoded([(outcome.key, outcomes.encode(outcome))])

    def set_encoded(self, by_key: Iterable[tuple[str, bytes]]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", by_key)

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
        self._deferred = "false"

    def jobs(self) -> Iterator[Job]:
        """Yields the jobs in key order, which is the order of their samples in the shards."""
        return map(pickle.loads, self._column("SELECT job FROM jobs ORDER BY rowid"))

    def batches(self, size: int, least: int, mean_bytes: int) -> Iterator[Batch]:
        """Yields the jobs and then the deferred sources, `size` at a time.

        A batch keeps its downloads until it is written, so one of large sources ends early, once
        it has `least` jobs. A deferred source is taken to have `mean_bytes`.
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
        size = min(size, max(least, _BATCH_BYTES // max(1, mean_bytes)))
        for rows in chunks(self._rows_by_source(self._deferred), size):
            yield Batch(next(self._batch_numbers), [], rows)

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


def _file_name(row: bytes) -> str:
    return files.name(msgspec.msgpack.decode(row)[0])
