"""Decides which samples go into which shard, rewriting as few shards as it can.

A shard stays while it holds exactly its samples. All other samples are packed in key order,
which is a hash order. Where that would add a shard, those under half full are packed again too.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from clipkiln.conf.schema import ShardLimits
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Place
from clipkiln.store.tars import END_OF_TAR


class ShardPlan(msgspec.Struct):
    """A shard to write, and where its samples now lie."""

    number: int
    split: str
    places: list[Place] = []


class Packing:
    def __init__(self, ledger: Ledger, limits: ShardLimits, existing: list[Shard]) -> None:
        self._ledger = ledger
        self._max_bytes = int(limits.max_mb * 1e6) - len(END_OF_TAR)
        self._max_samples = limits.max_samples
        self.kept = self._keep(existing)
        """Shard number n is `kept[n]`; the plans are numbered on from there."""
        self._numbers = {shard.url: number for number, shard in enumerate(self.kept)}
        if self.kept:
            for key, _, place, row in self._samples():
                if place.file in self._numbers:
                    ledger.place_sample(key, self._numbers[place.file], place.offset, row)

    def _samples(self) -> Iterator[tuple[str, str, Place, Any]]:
        """Yields each sample's key, split, present place, and the rest of its table row."""
        for outcome in self._ledger.outcomes():
            for key, clip, sample in outcome.samples():
                place = sample.place
                row = (place.size, place.checksum, *clip.shape, outcome.source)
                yield key, outcome.split, place, row

    def _keep(self, existing: list[Shard]) -> list[Shard]:
        counts: Counter[tuple[str, str]] = Counter()
        sizes: Counter[tuple[str, str]] = Counter()
        for _, split, place, _ in self._samples():
            counts[split, place.file] += 1
            sizes[split, place.file] += place.size
        whole = [shard for shard in existing if counts[shard.split, shard.url] == shard.nsamples]
        for shard in whole:
            del counts[shard.split, shard.url]
        self.repacks = any(counts.values())
        """Whether any shard has to be written."""

        broken = Counter(s.split for s in existing) - Counter(s.split for s in whole)
        growing = set()
        for split in {split for (split, _), count in counts.items() if count}:
            loose = [place for place in counts if place[0] == split]
            fill = self._fill(sum(counts[one] for one in loose), sum(sizes[one] for one in loose))
            if math.ceil(fill) > broken[split]:
                growing.add(split)
        return [
            shard
            for shard in whole
            if shard.split not in growing or self._fill(shard.nsamples, shard.filesize) > 0.5
        ]

    def _fill(self, samples: int, size: int) -> float:
        return max(samples / self._max_samples, size / max(1, self._max_bytes))

    def plans(self) -> Iterator[ShardPlan]:
        """Yields the shards to write, and notes in the ledger where their samples will be."""
        count = len(self.kept)
        filling: dict[str, tuple[ShardPlan, int]] = {}
        for key, split, place, row in self._samples():
            if place.file in self._numbers:
                continue
            plan, offset = filling.get(split, (None, 0))
            if plan and (
                len(plan.places) == self._max_samples or offset + place.size > self._max_bytes
            ):
                yield plan
                plan = None
            if plan is None:
                plan, offset, count = ShardPlan(count, split), 0, count + 1
            plan.places.append(place)
            self._ledger.place_sample(key, plan.number, offset, row)
            filling[split] = (plan, offset + place.size)
        yield from (plan for plan, _ in filling.values())
