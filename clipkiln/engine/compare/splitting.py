"""Keeps identical videos in one split, within a run and from each run to the next."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from clipkiln.engine.compare.contents import Contents
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.reading.splits import is_held_out
from clipkiln.splits import Splits
from clipkiln.store import upgrade
from clipkiln.store.outcomes import Outcome
from clipkiln.store.placings import Placings


def stored_positions(outcomes: Iterable[Outcome], config: Mapping[str, Any]) -> dict[str, float]:
    """Returns the positions that placed these outcomes under these settings, by content.

    Where copies of a video disagree, the one that is held out decides.
    """
    settings = config.get("split", {})
    splits = Splits(settings.get("default", "train"), settings.get("shares", {}))
    ranked: dict[str, tuple[bool, bool, float]] = {}
    for outcome in outcomes:
        position = outcome.position
        if splits.shares and not settings.get("by") and upgrade.was_placed_by_name(outcome):
            position = splits.position_of_name(outcome.source)
            position = position if splits.at(position) == outcome.split else None
        if position is not None and outcome.digest:
            rank = not is_held_out(outcome.split), outcome.split == splits.default, position
            ranked[outcome.digest] = min(rank, ranked.get(outcome.digest, rank))
    return {digest: position for digest, (*_, position) in ranked.items()}


def splits_of_copies(
    unchanged: Unchanged, contents: Contents, splits: Splits, placings: Placings
) -> dict[str, str]:
    """Returns a split for each source that names none, but is a copy of one that names its own."""
    named = unchanged.named_splits()
    sizes = unchanged.stored_sizes() | {s: stamp.size for s, _, stamp in contents.changed_files()}
    shared = {size for source, size in sizes.items() if source in named}
    shared &= {size for source, size in sizes.items() if source not in named}
    found, candidates = contents.now((), shared), defaultdict[str, set[str]](set)
    for source in found.keys() & named.keys():
        candidates[found[source].digest] |= named[source]
    for digest, names in candidates.items():
        position = placings.get(digest)
        if position is not None and is_held_out(splits.at(position)):
            names.add(splits.at(position))  # a video that has been held out stays so
    return {
        source: min(candidates[digest], key=lambda split: (not is_held_out(split), split))
        for source, (digest, _) in found.items()
        if source not in named and digest in candidates
    }
