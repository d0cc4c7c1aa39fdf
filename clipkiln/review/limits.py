"""Writes the page's limits as a condition. The same text filters the page and the dataset."""

import re
from collections.abc import Iterable

from clipkiln.errors import UsageError
from clipkiln.review.catalog import Catalog, Mask
from clipkiln.review.requests import Limit


def condition_of(catalog: Catalog, limit: Limit) -> str:
    if limit.column not in catalog.table.column_names:
        raise UsageError(f"The dataset no longer has the column {limit.column}. Clear its limit.")
    name = '"{}"'.format(limit.column.replace('"', '""'))
    bounds = ((">=", limit.low), ("<" if limit.below else "<=", limit.high))
    parts = [f"{name} {sign} {_literal(bound)}" for sign, bound in bounds if bound is not None]
    if limit.values:
        listed = ", ".join(_literal(value) for value in limit.values if value is not None)
        test = (
            f"list_has_any({name}, [{listed}])"
            if limit.column == "labels"
            else f"{name} IN ({listed})"
        )
        tests = [f"NOT {test}" if limit.exclude else test] if listed else []
        if (None in limit.values) != limit.exclude:
            tests.append(f"{name} IS NULL")
        parts.append(
            f"({' OR '.join(tests)})" if tests[1:] else tests[0] if tests else f"{name} IS NOT NULL"
        )
    return " AND ".join(parts)


def _literal(value: bool | float | str) -> str:
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    return str(value).lower().removesuffix(".0")


def all_of(conditions: Iterable[str]) -> str:
    """Joins conditions, with brackets around those that need them."""
    given = list(dict.fromkeys(text.strip() for text in conditions if text.strip()))
    if not given[1:]:
        return "".join(given)
    ended = (
        f"{text}\n" if "--" in text else text for text in given
    )  # a comment ends with its line
    return " AND ".join(f"({text})" if re.search(r"(?i)\bor\b", text) else text for text in ended)


def matching(catalog: Catalog, condition: str, among: Mask) -> Mask:
    return among & catalog.matching(condition) if condition.strip() else among


def kept_by_filter(catalog: Catalog, condition: str) -> Mask:
    """Marks the clips that the dataset would hold with this as its `filter.where`."""
    from clipkiln.util.conditions import named_columns  # DuckDB is slow to import

    named = named_columns(condition) if condition.strip() else set()
    for name in named & {"kept", "reason", "explanation"}:
        raise UsageError(f"A filter decides the column {name}, and so cannot depend on it.")
    if "cluster" in named and catalog.config.get("clusters"):
        raise UsageError(
            "Clusters are found after filtering. Select a cluster's clips and drop them."
        )
    return matching(catalog, condition, catalog.kept | catalog.matching("reason = 'where'"))
