"""Finds records whose clips mean the same as a better record's, by their stored embeddings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from clipkiln.engine.compare.ledger import Ledger
from clipkiln.models.image_text import Vector
from clipkiln.store.outcomes import Outcome

_NEIGHBOURS = 16


def match(
    ledger: Ledger, embeddings: Callable[[Outcome], Sequence[Vector | None]], similarity: float
) -> Iterator[tuple[Outcome, str | None]]:
    """Yields each built or dropped record, with the reason why it must go, or None.

    A record goes if most of its clips are near clips of one other source that stays. The index is
    filled in order of rank, by one thread, so neither row order nor history has a say.
    """
    from usearch.index import Index

    index: Any = None
    sources: list[str] = []  # of the vectors in the index, by their keys there
    rivals = (one for one in ledger.outcomes() if one.is_rival)
    for *_, key in sorted(map(_rank, rivals)):
        outcome = ledger.outcome(key)
        pairs = zip(outcome.clips, embeddings(outcome), strict=True)
        vectors = [vector for clip, vector in pairs if vector is not None and not clip.reason]
        if index is None and vectors:
            index = Index(ndim=len(vectors[0]), metric="cos", dtype="f16")
        votes = Counter[str]()
        for vector in vectors:
            near = index.search(vector, _NEIGHBOURS, threads=1)
            alike = near.keys[near.distances <= 1 - similarity]
            votes.update(sorted({sources[number] for number in alike} - {outcome.source}))
        if kept := [source for source, count in votes.most_common(1) if 2 * count > len(vectors)]:
            yield outcome, f"it shows the same as {kept[0]}, which stays (filter.duplicates)."
            continue
        if vectors:
            index.add(len(sources) + np.arange(len(vectors)), np.stack(vectors), threads=1)
            sources += [outcome.source] * len(vectors)
        yield outcome, None


def _rank(outcome: Outcome) -> tuple[int, int, int, str, str]:
    """Puts the record with the most clips first, so that an excerpt never replaces the whole."""
    pixels = outcome.facts.height * outcome.facts.width if outcome.facts else 0
    return -len(outcome.clips), -pixels, -outcome.source_bytes, outcome.source, outcome.key
