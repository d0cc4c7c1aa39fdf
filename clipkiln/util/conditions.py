"""Conditions in SQL's syntax over a table of clips, checked and evaluated by DuckDB."""

import atexit
import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clipkiln.errors import UsageError

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
}
_EXAMPLE = "frames >= 49 AND caption ILIKE '%dog%'"
_UNREPEATABLE_FUNCTIONS = r"""
    SELECT function_name FROM duckdb_functions() WHERE stability <> 'CONSISTENT'
        OR regexp_matches(function_name, '^(current_|getenv$|version$)')
        OR regexp_matches(macro_definition, '(?i)\bcurrent_|\b(now|today|random|uuid\w*)\(')
"""
# SQL writes these without brackets, so they are parsed as columns.
_UNREPEATABLE_WORDS = {
    "current_catalog", "current_date", "current_role", "current_schema", "current_time",
    "current_timestamp", "current_user", "localtime", "localtimestamp", "session_user",
}  # fmt: skip


def named_columns(condition: str) -> set[str]:
    """Returns the columns that a condition names, in lower case.

    Raises UsageError unless it is one expression that will match the same rows tomorrow.
    """
    with _database().cursor() as database:
        nodes = _expression_nodes(database, condition)
        lambdas = [node["lhs"] for node in nodes if node.get("syntax_type") == "LAMBDA_KEYWORD"]
        names = _references(nodes) - _references(_nodes(lambdas))
        unrepeatable = names & _UNREPEATABLE_WORDS
        if calls := [node for node in nodes if node.get("class") == "FUNCTION"]:
            refused = {name for (name,) in database.sql(_UNREPEATABLE_FUNCTIONS).fetchall()}
            unrepeatable |= {call["function_name"] for call in calls if _changes(call, refused)}
    if unrepeatable:
        raise UsageError(
            f"The condition {condition!r} uses {min(unrepeatable)}, which would choose other "
            "clips each time. Write a date out, as in DATE '2030-01-31'. For a fixed tenth of the "
            "clips, write: md5_number(key) % 10 = 0"
        )
    return names


def matching_rows(table: pa.Table, condition: str) -> NDArray[np.int64]:
    """Returns the numbers of the rows for which `condition` is true, in order."""
    known = {name.lower() for name in table.column_names}
    for name in sorted(named_columns(condition) - known):
        raise UsageError(
            f"The condition {condition!r} names {name!r}, which is not a column. Text goes in "
            f"'single quotes'. The columns are: {', '.join(table.column_names)}."
        )
    return _evaluate(table, condition)


def matching_values(columns: Mapping[str, list[Any]], count: int, condition: str) -> list[int]:
    """As `matching_rows`, for `count` rows of Python values and a condition already checked."""
    table = pa.table({"##": pa.nulls(count)})
    for name, values in columns.items():
        try:
            table = table.append_column(name, pa.array(values))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise UsageError(
                f"The column {name} mixes text, numbers or booleans. Give it one kind of value."
            ) from None
    return list(_evaluate(table, condition).tolist())


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    """Returns this process's database. One that is open at exit can abort the process."""
    database = duckdb.connect(config=_SEALED)
    atexit.register(database.close)
    return database


def _references(nodes: Iterable[dict[str, Any]]) -> set[str]:
    columns = (node for node in nodes if node.get("class") == "COLUMN_REF")
    return {node["column_names"][-1].lower() for node in columns}


def _evaluate(table: pa.Table, condition: str) -> NDArray[np.int64]:
    with _database().cursor() as database:
        database.register("clips", table.append_column("#", pa.array(np.arange(len(table)))))
        try:
            found = database.sql(f'SELECT "#" FROM clips WHERE ({condition}\n)').fetchnumpy()
        except duckdb.Error as error:
            raise UsageError(
                f"The condition {condition!r} cannot be evaluated: {str(error).splitlines()[0]}. "
                "To compare a column that is only partly numbers, write TRY_CAST(name AS DOUBLE)."
            ) from None
    return np.sort(np.asarray(found["#"], np.int64))


def _changes(call: dict[str, Any], refused: set[str]) -> bool:
    """Whether a call's result changes with time. `age` counts from today if given one date."""
    arguments = call.get("arguments", call.get("children", []))
    name = call["function_name"]
    return len(arguments) == 1 if name == "age" else name in refused


def _expression_nodes(database: duckdb.DuckDBPyConnection, condition: str) -> list[dict[str, Any]]:
    parsed, plain = (_parse(database, f"SELECT {text}") for text in (condition, "1"))
    if parsed["error"]:
        raise UsageError(
            f"The condition {condition!r} cannot be read: {parsed['error_message']}. "
            f"Write it in SQL's syntax, such as: {_EXAMPLE}"
        )
    statement, *others = (each["node"] for each in parsed["statements"])
    expressions = statement.pop("select_list", [])
    nodes = list(_nodes(expressions))
    has_clauses = not statement.items() <= plain["statements"][0]["node"].items()
    is_query = any(node.get("class") in ("SUBQUERY", "STAR") for node in nodes)
    if others or has_clauses or is_query or len(expressions) != 1:
        raise UsageError(f"{condition!r} is more than one condition. Give one such as: {_EXAMPLE}")
    return nodes


def _parse(database: duckdb.DuckDBPyConnection, query: str) -> Any:
    return json.loads(database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from _nodes(branch)
