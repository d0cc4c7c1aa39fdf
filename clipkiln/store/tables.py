"""A version's Parquet tables, written and read as streams."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from clipkiln.errors import ClipkilnError
from clipkiln.records import Rejection
from clipkiln.store import outcomes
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


def write_table(storage: Storage, folder: str, name: str, rows: Iterable[Sequence[Any]]) -> None:
    schema = pa.schema(_SCHEMAS[name].items())
    temporary = storage.temporary()
    with pq.ParquetWriter(temporary, schema, compression="zstd") as writer:
        stream = iter(rows)
        while group := list(itertools.islice(stream, _GROUP_ROWS)):
            columns = zip(zip(*group, strict=True), schema.types, strict=True)
            writer.write_table(pa.table([pa.array(*column) for column in columns], schema=schema))
    storage.put(temporary, f"{folder}/{name}.parquet")


def read_groups(
    storage: Storage, folder: str, name: str, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """Yields a table's row groups. Arrow's `iter_batches` would keep all it has read in memory."""
    path = f"{folder}/{name}.parquet"
    try:
        with storage.open(path) as file:
            table = pq.ParquetFile(file)
            for group in range(table.num_row_groups):
                yield table.read_row_group(group, columns, use_threads=False)
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise ClipkilnError(
            f"{storage}/{path} is missing or damaged ({error}). Restore it from a copy, or go "
            "back to an earlier version with clipkiln rollback."
        ) from None


def read_rows(
    storage: Storage, folder: str, name: str, columns: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    for group in read_groups(storage, folder, name, columns):
        yield from group.to_pylist()


def read_outcomes(storage: Storage, folder: str) -> Iterator[Outcome]:
    """Yields the outcome of each record, sorted by key."""
    return (outcomes.decode(row["outcome"]) for row in read_rows(storage, folder, "records"))


def write_outcomes(storage: Storage, folder: str, rows: Iterable[Outcome]) -> None:
    write_table(storage, folder, "records", ((outcomes.encode(row),) for row in rows))


def read_rejections(storage: Storage, folder: str) -> Iterator[Rejection]:
    return (Rejection(**row) for row in read_rows(storage, folder, "rejected"))


def write_rejections(storage: Storage, folder: str, rows: Iterable[Rejection]) -> None:
    write_table(storage, folder, "rejected", map(attrgetter(*_SCHEMAS["rejected"]), rows))
