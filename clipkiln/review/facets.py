"""Counts clips by each column: a histogram for numbers, and the commonest values for the rest."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipkiln.review.catalog import Catalog, Mask
from clipkiln.store.columns import BUILT_IN

_UNCOUNTED = {"key", "start", "end", "kept", "explanation", "caption", "label", "class_id"}
_BINS, _FEW_VALUES, _MOST_VALUES, _LONGEST_VALUE = 24, 6, 100, 200


def columns(catalog: Catalog) -> list[str]:
    """Returns the columns to chart: first the dataset's own, and then those that all have."""
    names = [name for name in catalog.table.column_names if name not in _UNCOUNTED]
    first = {"reason": -3, "cluster": -2, "labels": -1, "source": 2}
    return sorted(names, key=lambda name: first.get(name, name in BUILT_IN))


def facet(catalog: Catalog, name: str, viewed: Mask, counted: Mask) -> dict[str, Any] | None:
    """Charts the `counted` clips, on an axis that fits all that are `viewed`.

    Returns None for a column that does not tell the viewed clips apart.
    """
    if name in catalog.numeric_columns and name != "cluster":
        values = catalog.values(name)
        known = values[viewed & np.isfinite(values)]
        is_whole = pa.types.is_integer(catalog.table[name].type)
        distinct = len(np.unique(known))
        if distinct > (_FEW_VALUES if is_whole else 1):
            edges = _edges(known, is_whole)
            inside = values[counted & np.isfinite(values)].clip(edges[0], edges[-1])
            counts = np.histogram(inside, edges)[0].tolist()
            return {"column": name, "edges": edges, "counts": counts, "whole": is_whole}
        if not is_whole:
            return None
    every = value_counts(catalog, name, viewed)
    if len(every) < 2:
        return None
    top = every.slice(0, _MOST_VALUES).to_pylist()
    if any(len(str(row["values"])) > _LONGEST_VALUE for row in top) or not top:
        return None
    if len(every) > _MOST_VALUES and top[0]["counts"] == 1:
        return None  # an id
    shown = value_counts(catalog, name, counted).slice(0, _MOST_VALUES)
    rows = [[row["values"], row["counts"]] for row in shown.to_pylist()]
    return {"column": name, "values": rows, "distinct": len(every)}


def value_counts(catalog: Catalog, name: str, among: Mask) -> pa.Table:
    """Returns the `values` of a column with their `counts`, the commonest first."""
    cells = catalog.table[name].filter(among)
    counts = pc.value_counts(pc.list_flatten(cells) if pa.types.is_list(cells.type) else cells)
    table = pa.Table.from_struct_array(counts)
    return table.sort_by([("counts", "descending"), ("values", "ascending")])


def _edges(values: Any, is_whole: bool) -> list[float]:
    """Picks round edges. A few far values go into the end bins, or they would squash the rest."""
    low, high = np.percentile(values, [0.5, 99.5], method="nearest")
    if low == high:
        low, high = values.min(), values.max()
    step = next(step for step in _round_steps((high - low) / _BINS) if step >= is_whole)
    numbers = range(math.floor(low / step), math.floor(high / step) + 2)
    return [float(f"{number * step:.15g}") for number in numbers]


def _round_steps(least: float) -> Iterator[float]:
    power = math.floor(math.log10(least))
    steps = (digit * 10.0**n for n in range(power, power + 4) for digit in (1, 2, 5))
    return (step for step in steps if step >= least)
