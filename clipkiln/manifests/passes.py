"""What needs a look at every record first: a stable sample, and one spelling for each name."""

import heapq
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from clipkiln.manifests.manifest import Entries
from clipkiln.records import Record
from clipkiln.util.hashing import fingerprint


def limited(read: Callable[[], Entries], limit: int, notes: list[str]) -> Entries:
    """Yields the entries of the `limit` sources whose names have the lowest hashes."""
    ranks = {_rank(entry.source) for entry in read() if isinstance(entry, Record)}
    if len(ranks) <= limit:
        return read()
    notes.append(f"Only {limit:,} of the {len(ranks):,} sources are used, as limit asks.")
    last = heapq.nsmallest(limit, ranks)[-1]
    return (entry for entry in read() if _rank(entry.source) <= last)


def _rank(source: str) -> int:
    return int(fingerprint("limit", source)[:15], 16)


def merged(entries: Entries, everything: Entries, declared: dict[str, int]) -> Entries:
    """Respells the labels and splits in `entries` that `everything` spells in several ways."""
    labels: set[str | int] = set()
    splits: set[str | None] = set()
    for entry in everything:
        if isinstance(entry, Record):
            labels.update(entry.labels)
            splits.add(entry.split)
    label_of = {name: same[0] for same in _alike(labels, declared) for name in same}
    split_of = {name: same[0] for same in _alike(splits) for name in same}
    for entry in entries:
        if isinstance(entry, Record):
            own = (label_of.get(one, one) if isinstance(one, str) else one for one in entry.labels)
            split = entry.split and split_of.get(entry.split, entry.split)
            entry = replace(entry, labels=tuple(own), split=split)
        yield entry


def spelling_notes(labels: Iterable[object], splits: Iterable[object]) -> list[str]:
    found = {"labels": _alike(labels), "splits": _alike(splits)}
    return [
        f"The {kind} {', '.join(map(repr, groups[0]))} differ only in case, width or a final "
        "stop, and are kept apart. To make such spellings one, set merge_spellings=true"
        for kind, groups in found.items()
        if groups
    ]


def _alike(names: Iterable[object], declared: Iterable[str] = ()) -> list[list[str]]:
    """Groups the spellings of each name: first a declared one, or else the plainest."""
    groups, declared = defaultdict(list), set(declared)
    for name in {*names, *declared}:
        if isinstance(name, str):
            groups[unicodedata.normalize("NFKC", name).casefold().rstrip(".\u3002 ")].append(name)
    return sorted(
        sorted(same, key=lambda name: (name not in declared, name != plain, name))
        for plain, same in groups.items()
        if len(same) > 1
    )
