"""Chooses and orders the clips that a query asks for."""

import functools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clipkiln.errors import UsageError
from clipkiln.review import facets
from clipkiln.review.catalog import Catalog, Clip, Mask, Numbers
from clipkiln.review.limits import all_of, condition_of, matching
from clipkiln.review.requests import ClipQuery, Limit
from clipkiln.review.states import States
from clipkiln.store.outcomes import DUPLICATE

if TYPE_CHECKING:
    from clipkiln.review.meaning import Embeddings

_EXAMPLES, _BESIDE_LIMIT = 4, 2
_ORIGINAL = re.compile(r"the same as (.*), which stays", re.DOTALL)


@dataclass
class Listing:
    numbers: Numbers
    groups: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The heading of each clip's group, by its row, if clips are shown in groups."""


class Selector:
    """Answers queries about one catalog."""

    def __init__(self, catalog: Catalog, states: States) -> None:
        self._catalog, self._states = catalog, states
        self.embedding_model = catalog.embedding_model

    def matches(self, query: ClipQuery, apart_from: Limit | None = None) -> Mask:
        """Marks the clips that meet the query, apart from one of its limits."""
        mask = matching(self._catalog, query.where, self._searched(query))
        for limit in query.limits:
            if limit is not apart_from:
                mask = matching(self._catalog, condition_of(self._catalog, limit), mask)
        return mask

    def condition(self, query: ClipQuery) -> str:
        return all_of([query.where, *(condition_of(self._catalog, each) for each in query.limits)])

    def listing(self, query: ClipQuery) -> Listing:
        mask = self.matches(query)
        if query.view == "duplicates":
            shown = [group for group in self._duplicates if mask[group].any()]
            return _grouped([({"count": len(group)}, group) for group in shown])
        numbers = self._ordered(np.flatnonzero(mask), query)
        return self._examples(numbers, query.group) if query.group else Listing(numbers)

    def facets(self, query: ClipQuery) -> list[dict[str, Any]]:
        """Each column's chart follows every limit but its own, so that this can be widened."""
        limits, every = {limit.column: limit for limit in query.limits}, self.matches(query)
        viewed, found = self._viewed(query.view), []
        for name in facets.columns(self._catalog):
            counted = self.matches(query, limits[name]) if name in limits else every
            found.append(facets.facet(self._catalog, name, viewed, counted))
        return list(filter(None, found))

    def beside_limit(self, query: ClipQuery) -> list[dict[str, Any]]:
        """Returns the rows just below and just above each bound of the newest limit."""
        if not query.limits or query.limits[-1].values:
            return []
        limit, found = query.limits[-1], []
        values = self._catalog.values(limit.column)
        numbers = np.flatnonzero(self.matches(query, limit) & ~np.isnan(values))
        numbers = numbers[np.argsort(values[numbers], kind="stable")]
        for side, bound in (("low", limit.low), ("high", limit.high)):
            if bound is not None:
                bound_goes_above = side == "low" or limit.below
                at = values[numbers].searchsorted(bound, "left" if bound_goes_above else "right")
                below, above = numbers[:at][-_BESIDE_LIMIT:], numbers[at:][:_BESIDE_LIMIT]
                found.append({"side": side, "bound": bound, "below": below, "above": above})
        return found

    def _viewed(self, view: str) -> Mask:
        kept = self._catalog.kept
        if view == "edited":
            return np.isin(np.arange(len(kept)), list(self._states.edited))
        if view == "duplicates":
            return np.isin(np.arange(len(kept)), [n for group in self._duplicates for n in group])
        return kept if view == "kept" else ~kept

    def _searched(self, query: ClipQuery) -> Mask:
        mask, words = self._viewed(query.view), query.search.split()
        if not words or (query.meaning and self.embedding_model):
            return mask
        table, states = self._catalog.table, self._states
        reworded = np.zeros(len(table), bool)
        reworded[states.reworded()] = True
        typed = [states.caption(self._catalog[int(number)]) for number in np.flatnonzero(reworded)]
        captions = table["caption"].fill_null("").combine_chunks()
        captions = pc.replace_with_mask(captions, reworded, pa.array(typed, pa.string()))
        for word in words:
            found = (
                pc.match_substring(c, word, ignore_case=True) for c in (captions, table["source"])
            )
            mask = mask & np.asarray(pc.or_(*found))
        return mask

    def _ordered(self, numbers: Numbers, query: ClipQuery) -> Numbers:
        catalog, text = self._catalog, query.search.strip()
        if self.embedding_model and query.like:
            return self._embeddings.ordered(
                numbers, self._embeddings.of_clip(catalog.clip(query.like))
            )
        if self.embedding_model and query.meaning and text:
            return self._embeddings.ordered(numbers, self._embeddings.of_text(text))
        if query.sort not in catalog.numeric_columns:
            return numbers[::-1] if query.descending else numbers
        values = catalog.values(query.sort)[numbers]  # those without a value come last
        return numbers[np.argsort(-values if query.descending else values, kind="stable")]

    def _examples(self, numbers: Numbers, column: str) -> Listing:
        """Picks a few evenly spaced clips for each value of a column, the commonest first."""
        if column not in facets.columns(self._catalog):
            raise UsageError(f"The dataset no longer has the column {column}. Choose another.")
        by_value = defaultdict(list)
        cells = self._catalog.table[column].take(numbers).to_pylist()
        for number, cell in zip(numbers.tolist(), cells, strict=True):
            by_value[next(iter(cell), None) if isinstance(cell, list) else cell].append(number)
        return _grouped(
            [
                (
                    {"column": column, "value": value, "count": len(rows)},
                    [
                        rows[n * len(rows) // min(len(rows), _EXAMPLES)]
                        for n in range(min(len(rows), _EXAMPLES))
                    ],
                )
                for value, rows in sorted(by_value.items(), key=lambda entry: -len(entry[1]))
            ]
        )

    @functools.cached_property
    def _embeddings(self) -> "Embeddings":
        from clipkiln.review.meaning import Embeddings  # slow to import

        return Embeddings(self._catalog, str(self.embedding_model))

    @functools.cached_property
    def dropped_as_duplicates(self) -> Numbers:
        return np.flatnonzero(pc.equal(self._catalog.table["reason"], DUPLICATE).fill_null(False))

    @functools.cached_property
    def _duplicates(self) -> list[list[int]]:
        """Groups the samples that are alike, and each dropped copy with the clip that stays."""
        catalog, pairs = self._catalog, []
        if self.embedding_model:
            similarity = catalog.setting("filter", "duplicate_similarity") or 0.9
            pairs = self._embeddings.near_pairs(catalog.kept, similarity)
        starts = np.nan_to_num(catalog.values("start"))
        for number in self.dropped_as_duplicates.tolist():
            named = _ORIGINAL.search(catalog[number].record.message)
            if named and named[1] in catalog.sources:
                rows = np.array([clip.number for clip in catalog.of_source(named[1])])
                pairs.append((int(rows[np.abs(starts[rows] - starts[number]).argmin()]), number))
        originals: dict[str, Clip] = {}
        for clip in (
            clip for source in sorted(catalog.copies) for clip in catalog.of_source(source)
        ):
            if clip.outcome.sample and clip.outcome.frames:
                original = originals.setdefault(clip.outcome.frames, clip)
                if original.record.source != clip.record.source:
                    pairs.append((original.number, clip.number))
        groups: dict[int, list[int]] = {}
        for first, second in pairs:
            group, other = groups.setdefault(first, [first]), groups.get(second, [second])
            if group is not other:
                group += other
                groups |= dict.fromkeys(other, group)
        return list({id(group): group for group in groups.values()}.values())


def _grouped(groups: list[tuple[dict[str, Any], list[int]]]) -> Listing:
    headings = {
        row: heading | {"id": n} for n, (heading, rows) in enumerate(groups) for row in rows
    }
    return Listing(np.array(list(headings), np.int64), headings)
