"""Conditions in SQL's syntax over the sample table, evaluated by DuckDB."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipkiln.errors import UsageError
from clipkiln.reading.table import sample_table
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
_EXAMPLE = "frames >= 49 AND caption ILIKE '%dog%'"
_CHANGING = "SELECT function_name FROM duckdb_functions() WHERE stability <> 'CONSISTENT'"


def matching_samples(storage: Storage, version: Version, condition: str) -> NDArray[np.int64]:
    """Returns the numbers of the samples that match, reading only the columns that it names."""
    with duckdb.connect(config=_SEALED) as database:
        named = _checked_names(database, condition)
        table = sample_table(storage, version, {name.lower() for name in named})
        return _evaluate(database, table, condition, named)


def matching_rows(table: pa.Table, condition: str) -> NDArray[np.int64]:
    """Returns the numbers of the rows for which `condition` is true, in order."""
    with duckdb.connect(config=_SEALED) as database:
        return _evaluate(database, table, condition, _checked_names(database, condition))


def _evaluate(
    database: duckdb.DuckDBPyConnection, table: pa.Table, condition: str, named: list[str]
) -> NDArray[np.int64]:
    database.register("samples", table.append_column("#", pa.array(np.arange(len(table)))))
    try:
        found = database.sql(f'SELECT "#" FROM samples WHERE ({condition}\n)').fetchnumpy()
    except duckdb.Error as error:
        columns = {name.lower() for name in table.column_names}
        if unknown := [name for name in named if name.lower() not in columns]:
            raise UsageError(
                f"The condition {condition!r} names {unknown[0]!r}, which is not a column. Text "
                f"goes in 'single quotes'. The columns are: {', '.join(table.column_names)}."
            ) from None
        raise UsageError(
            f"The condition {condition!r} cannot be evaluated: {str(error).splitlines()[0]}. To "
            "compare a column that is only partly numbers, write TRY_CAST(name AS DOUBLE)."
        ) from None
    return np.sort(np.asarray(found["#"], np.int64))


def _checked_names(database: duckdb.DuckDBPyConnection, condition: str) -> list[str]:
    """Returns the columns that a condition names. Anything but one expression is refused."""
    parsed, plain = (_parse(database, f"SELECT {text}") for text in (condition, "1"))
    if parsed["error"]:
        raise UsageError(
            f"The condition {condition!r} cannot be read: {parsed['error_message']}. "
            f"Write it in SQL's syntax, such as: {_EXAMPLE}"
        )
    statement, *others = (one["node"] for one in parsed["statements"])
    expressions = statement.pop("select_list", [])
    nodes = list(_nodes(expressions))
    has_clauses = not statement.items() <= plain["statements"][0]["node"].items()
    is_query = any(node.get("class") in ("SUBQUERY", "STAR") for node in nodes)
    if others or has_clauses or is_query or len(expressions) != 1:
        raise UsageError(f"{condition!r} is more than one condition. Give one such as: {_EXAMPLE}")
    if called := {node["function_name"] for node in nodes if node.get("class") == "FUNCTION"}:
        for name in called & {name for (name,) in database.sql(_CHANGING).fetchall()}:
            raise UsageError(
                f"The condition {condition!r} calls {name}(), which would choose other samples "
                "in each process. For a fixed tenth of them, write: hash(key) % 10 = 0"
            )
    return [node["column_names"][-1] for node in nodes if node.get("class") == "COLUMN_REF"]


def _parse(database: duckdb.DuckDBPyConnection, query: str) -> Any:
    return json.loads(database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
