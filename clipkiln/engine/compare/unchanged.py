"""Finds, in columns, the sources that are just as the last run left them.

Only the other sources become Python objects, and are compared one by one in the ledger. A source
is unchanged if each of its rows has the digest and the stamp that a stored record has, and all
of its samples can be read.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping

import pyarrow as pa
from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Row
from clipkiln.manifests.columnar import to_record
from clipkiln.records import Record
from clipkiln.store import outcomes, tables
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage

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
        OR starts_with(stamp, '{unsure}')
    UNION ALL SELECT source FROM samples WHERE file NOT IN (FROM readable);
CREATE OR REPLACE VIEW unchanged AS
    SELECT stored.* REPLACE (rows.manifest AS manifest, rows.line AS line), path, number, position,
        rows.manifest != stored.manifest OR rows.line != stored.line AS relined
    FROM pairs JOIN rows ON rows.rowid = number JOIN stored ON stored.rowid = position
    WHERE stored.source NOT IN (FROM changed);
"""


class Unchanged:
    """Call `add_rows`, `match`, `check_stamps`, `check_outside` and `settle`, and then ask.

    Its database then has the view `unchanged`, of those records, and the table of their `samples`.
    """

    def __init__(self, database: Database, storage: Storage, with_paths: bool) -> None:
        """`with_paths` says that a record changes when only its file's folder does."""
        self._database, self._storage, self._with_paths = database, storage, with_paths
        self._folder = self._context = ""
        self._has_columns = False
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
            "CREATE OR REPLACE TABLE asked AS SELECT DISTINCT source, stamp, digest, source_bytes, "
            "source NOT IN (FROM changed) FROM stored WHERE digest != '' "
            "AND (source IN (FROM sources) OR source_bytes IN (FROM sizes)) ORDER BY ALL",
            sources=_column(sources),
            sizes=pa.table({"value": pa.array(list(sizes), pa.int64())}),
        )
        return self._database.rows("FROM asked")

    def records(self) -> Iterator[Record]:
        """Yields each scanned row's record."""
        rows = self._database.rows("SELECT * EXCLUDE digest FROM rows")
        return itertools.starmap(to_record, rows)

    def match(
        self, folder: str, version: Version | None, context: str, readable: Collection[str]
    ) -> None:
        """Pairs the rows with the records in `folder`, whose samples `version` has.

        `context` is the fingerprint of all else that decides about a record. Without a version,
        every source counts as changed.
        """
        self._folder, self._context = folder, context
        self._database.run(_STORED)
        self._has_columns = bool(version and folder and tables.has_columns(self._storage, folder))
        if version and self._has_columns:
            self._load(version)
        elif folder:  # no row can be paired, but the files' digests are still of use
            for group in tables.record_rows(tables.read_outcomes(self._storage, folder)):
                insert = "INSERT INTO stored SELECT * EXCLUDE outcome REPLACE ('' AS row_digest)"
                self._database.run(f"{insert} FROM new", new=group)
        pair = _PAIR.format(context=context, unsure=files.UNSURE)
        self._database.run(pair, readable=_column(readable))

    def _load(self, version: Version) -> None:
        for group in tables.read_groups(self._storage, self._folder, "records", tables.COMPARED):
            self._database.run("INSERT INTO stored FROM new", new=group)
        listed = version.shardlist
        shards = pa.table(
            [range(len(listed)), [one.split for one in listed], [one.url for one in listed]],
            schema=pa.schema({"shard": "int32", "split": "string", "file": "string"}.items()),
        )
        insert = "INSERT INTO samples BY NAME SELECT * EXCLUDE shard FROM new NATURAL JOIN shards"
        for group in tables.read_groups(self._storage, version.folder, "samples"):
            self._database.run(insert, new=group, shards=shards)

    def mark_changed(self, sources: Iterable[str]) -> None:
        stream = iter(sources)
        while some := list(itertools.islice(stream, tables.GROUP_ROWS)):
            self._database.run("INSERT INTO changed FROM new", new=_column(some))

    def check_outside(self, fingerprints: Mapping[str, str]) -> None:
        """Marks the sources whose `Outcome.outside` differs from the one that is given here."""
        self._database.run(
            "INSERT INTO changed SELECT source FROM stored LEFT JOIN new ON source = value "
            "WHERE outside != coalesce(wanted, '')",
            new=_column(fingerprints).append_column("wanted", _column(fingerprints.values())[0]),
        )

    def check_stamps(self, stamper: files.Stamper) -> None:
        """Marks the sources whose files have changed. It asks in the manifests' order."""
        query = "SELECT source, path, stamp FROM unchanged WHERE stamp != '' ORDER BY number"
        rows = (same for same, _ in itertools.groupby(self._database.rows(query)))

        def changed() -> Iterator[str]:
            for source, path, stamp in stamper.looking_ahead(rows, lambda row: row[1]):
                try:
                    if stamper.stamp(path).token != stamp:
                        yield source
                except OSError:
                    yield source

        self.mark_changed(changed())

    def settle(self) -> None:
        """Leaves only the unchanged sources' samples in the database."""
        self._database.run("DELETE FROM samples WHERE source IN (FROM changed)")

    def changed_rows(self) -> Iterator[Row]:
        """Yields the rows of the changed sources, in the manifests' order."""
        query = "FROM rows WHERE source IN (FROM changed) ORDER BY rowid"
        for *columns, digest in self._database.rows(query):
            yield Row(to_record(*columns), self._context and self._context + digest)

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

    def fingerprints(self) -> Iterator[tuple[str, str]]:
        """Yields each record's key, in order, with the joined fingerprints of its samples."""
        return self._database.rows("SELECT key, fingerprints FROM unchanged ORDER BY position")


def _column(values: Collection[str]) -> pa.Table:
    return pa.table({"value": pa.array(list(values), pa.string())})
