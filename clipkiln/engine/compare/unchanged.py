"""Finds, in columns, the sources that are just as the last run left them.

Only the other sources become Python objects, and are compared one by one in the ledger. A source
is unchanged if each of its rows has the digest and the stamps that a stored record has, and all
of its samples can be read.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping

import pyarrow as pa
from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.jobs import RowCells
from clipkiln.manifests.columnar import to_record
from clipkiln.records import Record
from clipkiln.store import outcomes, tables
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.walking import chunks

_GROUPS_AT_ONCE = 4
_ROWS = """
CREATE OR REPLACE TABLE rows (
    source TEXT, path TEXT, manifest TEXT, line BIGINT, content TEXT, digest TEXT);
"""
_STORED = f"""
CREATE OR REPLACE TABLE stored (
    key TEXT, source TEXT, manifest TEXT, line BIGINT, row_digest TEXT, stamp TEXT, status TEXT,
    fingerprints TEXT, ordinary BOOLEAN, digest TEXT, source_bytes BIGINT, outside TEXT,
    {", ".join(f"{name} BIGINT" for name in tables.FATE_COLUMNS)});
CREATE OR REPLACE TABLE samples (
    key TEXT, split TEXT, file TEXT, "offset" BIGINT, size BIGINT, checksum UBIGINT,
    frames INT, height INT, width INT, source TEXT);
"""
_PAIR = """
CREATE OR REPLACE TABLE pairs AS
    SELECT rows.rowid AS number, stored.rowid AS position
    FROM rows JOIN stored ON stored.row_digest = '{context}' || rows.digest;
CREATE OR REPLACE TABLE changed AS
    SELECT source FROM rows
        WHERE rowid NOT IN (SELECT number FROM pairs GROUP BY number HAVING count(*) = 1)
    UNION ALL SELECT source FROM stored
        WHERE rowid NOT IN (SELECT position FROM pairs GROUP BY position HAVING count(*) = 1)
        OR contains(stamp, '{unsure}')
    UNION ALL SELECT source FROM samples WHERE file NOT IN (FROM readable);
CREATE OR REPLACE VIEW unchanged AS
    SELECT stored.* REPLACE (rows.manifest AS manifest, rows.line AS line), path, content, number,
        position, rows.manifest != stored.manifest OR rows.line != stored.line AS relined
    FROM pairs JOIN rows ON rows.rowid = number JOIN stored ON stored.rowid = position
    WHERE stored.source NOT IN (FROM changed);
"""


class Unchanged:
    """Call `load` and `add_rows`, `match`, `mark_changed`, `check_outside` and `settle`; then ask.

    Its database then has the view `unchanged`, of those records, and the table of their `samples`.
    """

    def __init__(self, database: Database, storage: Storage, with_paths: bool) -> None:
        """`with_paths` says that a record changes when only its file's folder does."""
        self._database, self._storage, self._with_paths = database, storage, with_paths
        self._folder = self._context = ""
        self._version: Version | None = None
        self._has_columns = self._is_stopped = False
        database.run(_ROWS)

    def add_rows(self, table: pa.Table) -> None:
        path = " || path" if self._with_paths else ""
        digest = f"md5(strlen(source) || ' ' || source || content{path})"
        self._database.run(f"INSERT INTO rows SELECT *, {digest} FROM new", new=table)

    def paths(self, with_former: bool = False) -> Iterator[tuple[str, str]]:
        """Yields each listed source with its path, and if asked, the names that have gone."""
        former = " UNION SELECT source, source FROM stored ANTI JOIN rows USING (source)"
        return self._database.rows("SELECT DISTINCT source, path FROM rows" + former * with_former)

    def changed_paths(self) -> Iterator[tuple[str, str]]:
        query = "SELECT DISTINCT source, path FROM rows WHERE source IN (FROM changed) ORDER BY ALL"
        return self._database.rows(query)

    def named_splits(self) -> dict[str, set[str]]:
        """Returns the splits that the manifests name, by source."""
        query = """SELECT source, list(DISTINCT content ->> 'split') FROM rows
            WHERE (content ->> 'split') != '' GROUP BY source"""
        return {source: set(splits) for source, splits in self._database.rows(query)}

    def stored_sizes(self) -> dict[str, int]:
        return dict(self._database.rows("SELECT source, source_bytes FROM unchanged"))

    def stored_files(
        self, sources: Collection[str], sizes: Collection[int]
    ) -> Iterator[tuple[str, str, str, int, bool]]:
        """Yields what is stored about these sources' files, and about any of these sizes.

        That is the source, stamp, digest and size, and whether the source is unchanged.
        """
        self._database.run(
            "CREATE OR REPLACE TABLE asked AS SELECT DISTINCT source, split_part(stamp, ' ', 1), "
            "digest, source_bytes, source NOT IN (FROM changed) FROM stored WHERE digest != '' "
            "AND (source IN (FROM sources) OR source_bytes IN (FROM sizes)) ORDER BY ALL",
            sources=_column(sources),
            sizes=pa.table({"value": pa.array(list(sizes), pa.int64())}),
        )
        return self._database.rows("FROM asked")

    def records(self) -> Iterator[Record]:
        """Yields each scanned row's record."""
        rows = self._database.rows("SELECT * EXCLUDE digest FROM rows")
        return itertools.starmap(to_record, rows)

    def load(self, folder: str, version: Version | None) -> None:
        """Reads the records in `folder`, whose samples `version` has. `add_rows` may run meanwhile.

        Without a version, every source will count as changed.
        """
        self._folder, self._version = folder, version
        self._database.run(_STORED)
        self._has_columns = bool(version and folder and tables.has_columns(self._storage, folder))
        if version and self._has_columns:
            self._load(version)
        elif folder:  # no row can be paired, but the files' digests are still of use
            insert = (
                "INSERT INTO stored SELECT * EXCLUDE outcome REPLACE ('' AS row_digest) FROM new"
            )
            self._insert(insert, tables.record_rows(tables.read_outcomes(self._storage, folder)))

    def stop_loading(self) -> None:
        """Makes a `load` in another thread end soon."""
        self._is_stopped = True

    def match(self, context: str, readable: Collection[str]) -> None:
        """Pairs the rows with the records. `context` fingerprints all else that decides on one."""
        if self._context:  # an earlier try may have deleted samples
            self.load(self._folder, self._version)
        self._context = context
        pair = _PAIR.format(context=context, unsure=files.UNSURE)
        self._database.run(pair, readable=_column(readable))

    def _insert(self, statement: str, groups: Iterable[pa.Table], **others: pa.Table) -> None:
        stream = iter(groups)
        while not self._is_stopped and (some := list(itertools.islice(stream, _GROUPS_AT_ONCE))):
            self._database.run(statement, new=pa.concat_tables(some), **others)

    def _load(self, version: Version) -> None:
        records = tables.read_groups(self._storage, self._folder, "records", tables.COMPARED)
        self._insert("INSERT INTO stored FROM new", records)
        listed = version.shardlist
        shards = pa.table(
            [range(len(listed)), [one.split for one in listed], [one.url for one in listed]],
            schema=pa.schema({"shard": "int32", "split": "string", "file": "string"}.items()),
        )
        insert = "INSERT INTO samples BY NAME SELECT * EXCLUDE shard FROM new NATURAL JOIN shards"
        groups = tables.read_groups(self._storage, version.folder, "samples")
        self._insert(insert, groups, shards=shards)

    def mark_changed(self, sources: Iterable[str]) -> None:
        for some in chunks(sources, tables.GROUP_ROWS):
            self._database.run("INSERT INTO changed FROM new", new=_column(some))

    def check_outside(self, fingerprints: Mapping[str, str]) -> None:
        """Marks the sources whose `Outcome.outside` differs from the one that is given here."""
        self._database.run(
            "INSERT INTO changed SELECT source FROM stored LEFT JOIN new ON source = value "
            "WHERE outside != coalesce(wanted, '')",
            new=_column(fingerprints).append_column("wanted", _column(fingerprints.values())[0]),
        )

    def stamped_rows(self, whole: bool) -> Iterator[pa.Table]:
        """Yields the rows that read files, in the manifests' order, with their stored `stamp`.

        If `whole`, they have all of `to_record`'s columns, and every built row is among them.
        """
        columns = "source, path, manifest, line, content" if whole else "source, path"
        return self._database.tables(
            f"""SELECT {columns}, stamp FROM unchanged
            WHERE stamp != '' OR ({whole} AND status = 'built') ORDER BY number"""
        )

    def settle(self) -> None:
        """Leaves only the unchanged sources' samples in the database."""
        self._database.run("DELETE FROM samples WHERE source IN (FROM changed)")

    def release(self, digests: Collection[str] | None, ledger: Ledger) -> bool:
        """Moves the sources with these contents, or else all, to the ledger; False if none is."""
        self._database.run(
            f"""CREATE OR REPLACE TABLE released AS SELECT DISTINCT source FROM unchanged
            WHERE {digests is None} OR (digest != '' AND digest IN (FROM digests))""",
            digests=_column(digests or ()),
        )
        ledger.adopt(self._rows_of("released"), self.outcomes("source IN (FROM released)"))
        self._database.run("INSERT INTO changed FROM released")
        self.settle()
        return bool(self._database.numbers("SELECT count(*) FROM released")[0])

    def changed_rows(self) -> Iterator[RowCells]:
        """Yields the rows of the changed sources, in the manifests' order."""
        return self._rows_of("changed")

    def _rows_of(self, sources: str) -> Iterator[RowCells]:
        return self._database.rows(
            f"""SELECT * REPLACE ('{self._context}' || digest AS digest) FROM rows
            WHERE source IN (FROM {sources}) ORDER BY rowid"""
        )

    def changed_outcomes(self) -> Iterator[Outcome]:
        """Yields what is stored about the changed sources and those that are gone, in key order."""
        if not self._folder:
            return iter(())
        query = "SELECT rowid FROM stored WHERE source IN (FROM changed) ORDER BY rowid"
        positions = self._database.numbers(query) if self._has_columns else None
        return tables.read_outcomes(self._storage, self._folder, positions)

    def count(self, condition: str = "true") -> int:
        """Counts the unchanged records that meet a condition in SQL."""
        return int(self._database.numbers(f"SELECT count(*) FROM unchanged WHERE {condition}")[0])

    def footage(self) -> dict[str, int]:
        """Returns what became of the ordinary records' milliseconds."""
        sums = ", ".join(f"coalesce(sum({name}), 0)::BIGINT" for name in tables.FATE_COLUMNS)
        (row,) = self._database.rows(f"SELECT {sums} FROM stored ANTI JOIN changed USING (source)")
        return dict(zip(tables.FATE_COLUMNS.values(), row, strict=True))

    def sample_bytes(self) -> int:
        return int(self._database.numbers("SELECT coalesce(sum(size), 0)::BIGINT FROM samples")[0])

    def stored_rows(self, condition: str) -> Iterator[pa.Table]:
        """Yields the unchanged records that meet a condition as they are stored, in key order."""
        query = f"SELECT position FROM unchanged WHERE {condition} ORDER BY position"
        if len(positions := self._database.numbers(query)):
            yield from tables.read_groups(self._storage, self._folder, "records", rows=positions)

    def outcomes(self, condition: str) -> Iterator[Outcome]:
        """Yields their outcomes, with the lines that their rows now have."""
        query = f"SELECT manifest, line FROM unchanged WHERE {condition} ORDER BY position"
        places = self._database.rows(query)
        for group in self.stored_rows(condition):
            for data, (manifest, line) in zip(group["outcome"].to_pylist(), places, strict=False):
                yield replace(outcomes.decode(data), manifest=manifest, line=line)

    def fingerprints(self) -> Iterator[pa.Table]:
        """Yields each record's `key`, in order, with the joined `fingerprints` of its samples."""
        return self._database.tables("SELECT key, fingerprints FROM unchanged ORDER BY position")


def _column(values: Collection[str]) -> pa.Table:
    return pa.table({"value": pa.array(list(values), pa.string())})
