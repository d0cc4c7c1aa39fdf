"""What needs a look at every record first: a stable sample, and one spelling for each name."""

import heapq
import pickle
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from clipkiln.manifests.manifest import Entries
from clipkiln.records import Record
from clipkiln.util.hashing import fingerprint

T = TypeVar("T")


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


def held_back(
    items: Iterable[T], must_wait: Callable[[], object], at_end: Callable[[], None]
) -> Iterator[T]:
    """Once `must_wait`, keeps the items in a temporary file until `at_end` has been called."""
    with tempfile.TemporaryFile() as file:
        held = 0
        for item in items:
            if held or must_wait():
                pickle.dump(item, file)
                held += 1
            else:
                yield item
        at_end()
        file.seek(0)
        yield from (pickle.load(file) for _ in range(held))


def respellings(names: Iterable[object], declared: Iterable[str] = ()) -> dict[str, str]:
    """Maps names that differ only in case, width or a final stop to a declared or plain one."""
    groups, declared = defaultdict(list), set(declared)
    for name in {*names, *declared}:
        if isinstance(name, str):
            groups[unicodedata.normalize("NFKC", name).casefold().rstrip(".\u3002 ")].append(name)
    found: dict[str, str] = {}
    for plain, same in groups.items():
        best = min(same, key=lambda name: (name not in declared, name != plain, name))
        found |= {name: best for name in same if name != best and name not in declared}
    return found
