"""A version's samples as one Arrow table, for looking at them and for choosing among them."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from clipkiln.errors import ClipkilnError
from clipkiln.reading.clusters import with_clusters
from clipkiln.store import descriptions
from clipkiln.store.columns import EXTRA, INDEXED, column_names, typed
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import DESCRIPTIONS, Storage
from clipkiln.store.tables import read_groups

_READERS = 8


def sample_table(
    storage: Storage, version: Version, wanted: Collection[str] | None = None
) -> pa.Table:
    """Returns a row for each sample, in sample order. docs/subsets.md lists the columns.

    `wanted` names the only columns to read, in lower case. If one of them does not exist, the
    table has all of them.
    """
    if wanted is not None and set(wanted) <= set(INDEXED):
        return _indexed(storage, version, [name for name in INDEXED if name in wanted])
    files = _descriptions(storage, version)
    names = column_names({name for file in files for name in file.schema_arrow.names})
    indexed = list(INDEXED)
    has_all = wanted is not None and set(wanted) <= {*indexed, *map(str.lower, names.values())}
    if wanted and has_all and "cluster" not in wanted:
        names = {stored: name for stored, name in names.items() if name.lower() in wanted}
        indexed = [name for name in indexed if name in wanted]
    try:
        parts = [file.read(list(names), use_threads=False) for file in files]
    except (OSError, pa.ArrowInvalid) as error:
        raise ClipkilnError(
            f"A table of {storage} is damaged ({error}). Delete the folder {DESCRIPTIONS} there "
            "or in clipkiln's cache: the shards hold all that it does."
        ) from None
    empty = pa.schema(descriptions.COLUMNS).empty_table()
    described = pa.concat_tables(parts or [empty], promote_options="default")
    table = with_described(_indexed(storage, version, indexed), described, names)
    return with_clusters(table, storage, version)


def _indexed(storage: Storage, version: Version, names: list[str]) -> pa.Table:
    stored = ["shard", *(name for name in names if name != "split")]
    groups = list(read_groups(storage, version.folder, "samples", stored))
    empty = pa.table({name: pa.array([], pa.int32()) for name in stored})
    table = pa.concat_tables(groups or [empty])
    if "split" in names:
        splits = pa.array([shard.split for shard in version.shardlist], pa.string())
        table = table.append_column("split", splits.take(table["shard"]))
    return table.select(names)


def _descriptions(storage: Storage, version: Version) -> list[pq.ParquetFile]:
    extents = _indexed(storage, version, ["offset", "size", "checksum"])
    starts = np.cumsum([0, *(shard.nsamples for shard in version.shardlist)]).tolist()

    def read(number: int) -> pq.ParquetFile:
        shard = version.shardlist[number]

        def places() -> Iterator[Place]:
            for row in extents.slice(starts[number], shard.nsamples).to_pylist():
                yield Place(shard.url, **row)

        return descriptions.read(storage, shard, places)

    with ThreadPoolExecutor(_READERS) as threads:
        return list(threads.map(read, range(len(version.shardlist))))


def with_described(table: pa.Table, described: pa.Table, names: dict[str, str]) -> pa.Table:
    """Appends columns of descriptions under these `names`, with text given its type."""
    for stored, name in names.items():
        is_text = stored == "label" or stored.startswith(EXTRA)
        table = table.append_column(
            name, typed(described[stored]) if is_text else described[stored]
        )
    return table
