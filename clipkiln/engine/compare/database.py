"""The DuckDB database in which a run works on all of its rows and samples at once."""

import contextlib
import os
import tempfile
import uuid
import weakref
from collections.abc import Generator, Iterator
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipkiln.errors import ClipkilnError
from clipkiln.store.tables import GROUP_ROWS
from clipkiln.util.processes import usable_cores

_MEMORY = "700MB"


class Database:
    """Tables beyond a fixed amount of memory go to a temporary folder, which `close` removes."""

    def __init__(self) -> None:
        self._connection = duckdb.connect(
            config={
                "memory_limit": _MEMORY,
                "threads": min(usable_cores(), 4),  # each needs its share of the memory
                "temp_directory": os.path.join(tempfile.gettempdir(), f"clipkiln-{uuid.uuid4()}"),
                "checkpoint_threshold": "1000TB",  # or every insert would compress its table anew
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        self._results: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()

    def close(self) -> None:
        """Also frees DuckDB's objects, which abort the process if a daemon thread does so at exit.

        fsspec's thread would: it keeps the context of a task that reached S3, and so the run.
        """
        for result in list(self._results):
            result.close()
        self._connection.close()
        del self._connection

    def run(self, statements: str, **tables: pa.Table) -> None:
        """Runs SQL, which may refer to these Arrow tables by name."""
        with self._cursor() as cursor:
            for name, table in tables.items():
                cursor.register(name, table)
            cursor.execute(statements)

    def rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        self._results.add(result := self._rows(query))
        return result

    def tables(self, query: str) -> Iterator[pa.Table]:
        """Yields the result in pieces."""
        self._results.add(result := self._tables(query))
        return result

    def _rows(self, query: str) -> Generator[tuple[Any, ...], None, None]:
        with self._cursor() as cursor:
            cursor.execute(query)
            while rows := cursor.fetchmany(2048):
                yield from rows

    def _tables(self, query: str) -> Generator[pa.Table, None, None]:
        with self._cursor() as cursor:
            for batch in cursor.sql(query).to_arrow_reader(GROUP_ROWS):
                yield pa.Table.from_batches([batch])

    def numbers(self, query: str) -> NDArray[np.int64]:
        """Returns the result's only column."""
        with self._cursor() as cursor:
            (column,) = cursor.execute(query).fetchnumpy().values()
        return np.asarray(column, np.int64)

    def schema(self, table: str) -> pa.Schema:
        with self._cursor() as cursor:
            return cursor.sql(f"FROM {table} LIMIT 0").to_arrow_reader().schema

    @contextlib.contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Each query has its own, so that one's result can be read while another runs."""
        with self._connection.cursor() as cursor:
            try:
                yield cursor.execute("SET enable_progress_bar = false")
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise ClipkilnError(
                    f"The run's tables do not fit in {tempfile.gettempdir()}: "
                    f"{str(error).splitlines()[0]}. Set TMPDIR to a folder with more room."
                ) from None
            except RuntimeError as error:
                if error.args == ("Query interrupted",):  # all that DuckDB leaves of a Ctrl-C
                    raise KeyboardInterrupt from None
                raise
