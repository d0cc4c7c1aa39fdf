"""A version's Parquet tables, written and read as streams."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from clipkiln.records import Rejection
from clipkiln.store import footage, outcomes
from clipkiln.store.checksums import BAD_JSON, DamagedFile, stream_checksum
from clipkiln.store.outcomes import Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.walking import chunks

FATE_COLUMNS = {f"{fate}_ms": fate for fate in footage.PLANNED_FATES}
"""The columns that account for an ordinary record's footage. They are 0 for the others."""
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
    "clusters": {"key": "string", "cluster": "int32"},
    "rejected": {
        "source": "string",
        "manifest": "string",
        "line": "int64",
        "status": "string",
        "reason": "string",
        "message": "string",
    },
    "records": {
        "key": "string",
        "source": "string",
        "manifest": "string",
        "line": "int64",
        "row_digest": "string",
        "stamp": "string",
        "status": "string",
        "fingerprints": "string",
        "ordinary": "bool",
        "digest": "string",
        "source_bytes": "int64",
        "outside": "string",
        **dict.fromkeys(FATE_COLUMNS, "int64"),
        "outcome": "binary",
    },
}
COMPARED = list(_SCHEMAS["records"])[:-1]
"""What a refresh needs to know of a record that has not changed. The first release lacks these."""
GROUP_ROWS = 16384


def in_groups(rows: Iterable[Sequence[Any]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Gathers rows into Arrow tables."""
    for group in chunks(rows, GROUP_ROWS):
        yield pa.table(list(zip(*group, strict=True)), schema=schema)


def schema_of(name: str) -> pa.Schema:
    return pa.schema(_SCHEMAS[name].items())


def write_table(storage: Storage, folder: str, name: str, pieces: Iterable[pa.Table]) -> str:
    """Writes a table, and returns the file's SHA-256. How it is cut into pieces has no effect."""
    schema, temporary = schema_of(name), storage.temporary()
    repeating = [one for one in ("manifest", "status", "reason") if one in schema.names]
    options = {"compression": "zstd", "write_page_checksum": True, "use_dictionary": repeating}
    with pq.ParquetWriter(temporary, schema, write_statistics=False, **options) as writer:
        held = schema.empty_table()
        for piece in pieces:
            held = pa.concat_tables([held, piece])
            while len(held) >= GROUP_ROWS:
                writer.write_table(held[:GROUP_ROWS].combine_chunks())
                held = held[GROUP_ROWS:]
        if len(held):
            writer.write_table(held.combine_chunks())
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
    storage: Storage,
    folder: str,
    name: str,
    columns: Sequence[str] | None = None,
    rows: NDArray[np.int64] | None = None,
) -> Iterator[pa.Table]:
    """Yields a table's row groups. Arrow's `iter_batches` would keep all it has read in memory.

    `rows` holds the numbers of the rows to keep, in order; by default all are.
    """
    with _reporting_damage(storage, folder, name), storage.open(f"{folder}/{name}.parquet") as file:
        table, end = pq.ParquetFile(file, page_checksum_verification=True), 0
        for group in range(table.num_row_groups):
            start, end = end, end + table.metadata.row_group(group).num_rows
            own = None if rows is None else rows[slice(*rows.searchsorted([start, end]))] - start
            if own is None or len(own):
                piece = table.read_row_group(group, columns, use_threads=False)
                yield piece if own is None else piece.take(own)


def has_columns(storage: Storage, folder: str) -> bool:
    """Whether the table of records has the columns of COMPARED."""
    path = f"{folder}/records.parquet"
    with _reporting_damage(storage, folder, "records"), storage.open(path) as file:
        return set(COMPARED) <= set(pq.read_schema(file).names)


def read_rows(
    storage: Storage, folder: str, name: str, columns: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    with _reporting_damage(storage, folder, name):
        for group in read_groups(storage, folder, name, columns):
            yield from group.to_pylist()


def check_readable(storage: Storage, folder: str, name: str) -> None:
    """Reads a whole table, and raises DamagedFile if that fails."""
    readers: dict[str, Callable[[Storage, str], Iterator[object]]] = {
        "records": read_outcomes,
        "rejected": read_rejections,
        "samples": lambda storage, folder: read_rows(storage, folder, name),
    }
    for _ in readers[name](storage, folder):
        pass


def read_outcomes(
    storage: Storage, folder: str, rows: NDArray[np.int64] | None = None
) -> Iterator[Outcome]:
    """Yields the outcome of each record, or of those with these row numbers, sorted by key."""
    with _reporting_damage(storage, folder, "records"):
        for group in read_groups(storage, folder, "records", ["outcome"], rows):
            yield from map(outcomes.decode, group["outcome"].to_pylist())


def record_rows(results: Iterable[Outcome]) -> Iterator[pa.Table]:
    """Makes pieces of the table of records."""
    return in_groups(map(_record_row, results), schema_of("records"))


def _record_row(one: Outcome) -> tuple[Any, ...]:
    # An ordinary record is counted from the table of samples alone.
    ordinary = one.status == "built" and all(clip.sample for clip in one.clips)
    if one.facts and one.facts.colour != "sdr":
        ordinary = False
    lengths = dict.fromkeys(footage.PLANNED_FATES, 0)
    for fate, _, length in footage.fates(one) if ordinary else ():
        lengths[fate] += length
    return (
        one.key, one.source, one.manifest, one.line, "" if one.may_mend else one.row_digest,
        " ".join(one.files), one.status, one.fingerprints, ordinary, one.digest,
        one.source_bytes, one.outside, *lengths.values(), outcomes.encode(one),
    )  # fmt: skip


def read_footage(storage: Storage, folder: str) -> footage.Footage:
    """Returns the account of the records' footage. Ordinary records are summed in columns."""
    account, others = footage.Footage(), None
    if has_columns(storage, folder):
        flags = [np.zeros(0, bool)]
        for group in read_groups(storage, folder, "records", ["ordinary", *FATE_COLUMNS]):
            sums = {fate: int(group[name].to_numpy().sum()) for name, fate in FATE_COLUMNS.items()}
            account.add_planned(sums)
            flags.append(group["ordinary"].to_numpy())
        others = np.flatnonzero(~np.concatenate(flags))
    for outcome in read_outcomes(storage, folder, others):
        account.add(outcome)
    return account


def read_rejections(storage: Storage, folder: str) -> Iterator[Rejection]:
    with _reporting_damage(storage, folder, "rejected"):
        for row in read_rows(storage, folder, "rejected"):
            yield Rejection(**row)


def write_rejections(storage: Storage, folder: str, rows: Iterable[Rejection]) -> str:
    values = map(attrgetter(*_SCHEMAS["rejected"]), rows)
    return write_table(storage, folder, "rejected", in_groups(values, schema_of("rejected")))
