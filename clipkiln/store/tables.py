"""A version's Parquet tables, written and read as streams."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clipkiln.records import Rejection
from clipkiln.store import outcomes
from clipkiln.store.checksums import BAD_JSON, DamagedFile, stream_checksum
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage

_SCHEMAS = {
    "samples": {
        "key": "string",
        "shard": "int32",
        "offset": "int64",
        "size": "int64",
        "checksum": "uint64",
        "frames": "int32",
        "height": "int32",
        "width": "int32",
        "source": "string",
    },
    "rejected": {
        "source": "string",
        "manifest": "string",
        "line": "int64",
        "status": "string",
        "reason": "string",
        "message": "string",
    },
    "records": {"outcome": "binary"},
}
_GROUP_ROWS = 16384


def write_table(storage: Storage, folder: str, name: str, rows: Iterable[Sequence[Any]]) -> str:
    """Writes a table, and returns the file's SHA-256."""
    schema = pa.schema(_SCHEMAS[name].items())
    temporary = storage.temporary()
    with pq.ParquetWriter(
        temporary, schema, compression="zstd", write_page_checksum=True
    ) as writer:
        stream = iter(rows)
        while group := list(itertools.islice(stream, _GROUP_ROWS)):
            columns = zip(zip(*group, strict=True), schema.types, strict=True)
            writer.write_table(pa.table([pa.array(*column) for column in columns], schema=schema))
    with open(temporary, "rb") as file:
        checksum = stream_checksum(file)
    storage.put(temporary, f"{folder}/{name}.parquet")
    return checksum


@contextlib.contextmanager
def _reporting_damage(storage: Storage, folder: str, name: str) -> Iterator[None]:
    path = f"{folder}/{name}.parquet"
    try:
        yield
    except FileNotFoundError:
        raise DamagedFile(str(storage), path, "is missing") from None
    except (OSError, pa.ArrowException, KeyError, TypeError, *BAD_JSON) as error:
        if isinstance(error, OSError) and error.errno:  # Arrow's own errors have no number
            raise
        raise DamagedFile(str(storage), path, f"is damaged ({str(error)[:120]!a})") from None


def read_groups(
    storage: Storage, folder: str, name: str, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """Yields a table's row groups. Arrow's `iter_batches` would keep all it has read in memory."""
    with _reporting_damage(storage, folder, name), storage.open(f"{folder}/{name}.parquet") as file:
        table = pq.ParquetFile(file, page_checksum_verification=True)
        for group in range(table.num_row_groups):
            yield table.read_row_group(group, columns, use_threads=False)


def read_rows(
    storage: Storage, folder: str, name: str, columns: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    with _reporting_damage(storage, folder, name):
        for group in read_groups(storage, folder, name, columns):
            yield from group.to_pylist()


def check_readable(storage: Storage, folder: str, name: str) -> None:
    """Reads a whole table, and raises DamagedFile if that fails."""
    read = {"records": read_outcomes, "rejected": read_rejections}.get(name)
    for _ in read(storage, folder) if read else read_rows(storage, folder, name):
        pass


def read_outcomes(storage: Storage, folder: str) -> Iterator[Outcome]:
    """Yields the outcome of each record, sorted by key."""
    with _reporting_damage(storage, folder, "records"):
        for row in read_rows(storage, folder, "records"):
            yield outcomes.decode(row["outcome"])


def write_outcomes(storage: Storage, folder: str, rows: Iterable[Outcome]) -> str:
    return write_table(storage, folder, "records", ((outcomes.encode(row),) for row in rows))


def read_rejections(storage: Storage, folder: str) -> Iterator[Rejection]:
    with _reporting_damage(storage, folder, "rejected"):
        for row in read_rows(storage, folder, "rejected"):
            yield Rejection(**row)


def write_rejections(storage: Storage, folder: str, rows: Iterable[Rejection]) -> str:
    return write_table(storage, folder, "rejected", map(attrgetter(*_SCHEMAS["rejected"]), rows))
