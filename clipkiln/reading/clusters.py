"""Adds the column `cluster`, which a version keeps in a table of its own."""

import pyarrow as pa
import pyarrow.compute as pc

from clipkiln.store import tables
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage


def with_clusters(table: pa.Table, storage: Storage, version: Version | None) -> pa.Table:
    """Looks up each row's `key`. An input's own column of that name becomes `extra_cluster`."""
    if not (version and version.config.get("clusters") and "key" in table.column_names):
        return table
    groups = tables.read_groups(storage, version.folder, "clusters")
    stored = pa.concat_tables([tables.schema_of("clusters").empty_table(), *groups])
    names = [f"extra_{name}" if name.lower() == "cluster" else name for name in table.column_names]
    rows = pc.index_in(table["key"], stored["key"])
    return table.rename_columns(names).append_column("cluster", stored["cluster"].take(rows))
