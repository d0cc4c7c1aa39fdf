"""Decides which samples go into which shard, rewriting as few shards as it can.

A shard stays while it holds exactly its samples. All other samples are packed in key order,
which is a hash order. Where that would add a shard, those under half full are packed again too.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from clipkiln.conf.schema import ShardLimits
from clipkiln.engine.compare.database import Database
from clipkiln.store import tables
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Outcome, Place
from clipkiln.store.parts import overflows
from clipkiln.store.tars import END_OF_TAR

_TABLES = """
CREATE OR REPLACE TABLE kept (file TEXT, shard INT);
CREATE OR REPLACE TABLE moves (key TEXT, shard INT, "offset" BIGINT);
CREATE OR REPLACE VIEW placed AS
    SELECT * EXCLUDE file FROM samples JOIN kept USING (file)
    UNION ALL BY NAME
    SELECT * EXCLUDE (file, samples."offset") FROM samples JOIN moves USING (key);
"""


class ShardPlan(msgspec.Struct):
    """A shard to write, and where its samples now lie."""

    number: int
    split: str
    places: list[Place] = []


class Packing:
    """Its database gets the table of the planned `moves`, and a view of all samples as `placed`."""

    def __init__(
        self,
        database: Database,
        changed: Iterable[Outcome],
        limits: ShardLimits,
        existing: list[Shard],
    ) -> None:
        self._database = database
        self._max_bytes = int(limits.max_mb * 1e6)
        self._max_samples = limits.max_samples
        self._add_samples(changed)
        counts: Counter[tuple[str, str]] = Counter()
        sizes: Counter[tuple[str, str]] = Counter()
        query = "SELECT split, file, count(*), sum(size) FROM samples GROUP BY ALL"
        for split, file, count, size in database.rows(query):
            counts[split, file], sizes[split, file] = count, size
        self.kept = self._keep(existing, counts, sizes)
        """Shard number n is `kept[n]`; the plans are numbered on from there."""
        urls = [shard.url for shard in self.kept]
        self.loose: Counter[str] = Counter()
        """The number of samples that the plans will take from each file."""
        for (_, file), count in counts.items():
            self.loose[file] += count
        for url in urls:
            del self.loose[url]
        kept = pa.table({"file": pa.array(urls, pa.string()), "shard": range(len(urls))})
        database.run(_TABLES + "INSERT INTO kept FROM new", new=kept)

    def _add_samples(self, outcomes: Iterable[Outcome]) -> None:
        def rows() -> Iterator[tuple[Any, ...]]:
            for one in outcomes:
                for key, clip, sample in one.samples():
                    place = msgspec.structs.astuple(sample.place)
                    yield key, one.split, *place, *clip.shape, one.source

        schema = self._database.schema("samples")
        for group in tables.in_groups(rows(), schema):
            self._database.run("INSERT INTO samples FROM new", new=group)

    def _keep(
        self,
        existing: list[Shard],
        counts: Counter[tuple[str, str]],
        sizes: Counter[tuple[str, str]],
    ) -> list[Shard]:
        """`counts` and `sizes` are those of the samples, by split and by the file they lie in."""
        whole = [shard for shard in existing if counts[shard.split, shard.url] == shard.nsamples]
        others = counts.keys() - {(shard.split, shard.url) for shard in whole}
        broken = Counter(s.split for s in existing) - Counter(s.split for s in whole)
        growing = set()
        for split in {split for split, _ in others}:
            loose = [place for place in others if place[0] == split]
            fill = self._fill(sum(counts[one] for one in loose), sum(sizes[one] for one in loose))
            if math.ceil(fill) > broken[split]:
                growing.add(split)
        return [
            shard
            for shard in whole
            if shard.split not in growing or self._fill(shard.nsamples, shard.filesize) > 0.5
        ]

    def _fill(self, samples: int, size: int) -> float:
        return max(samples / self._max_samples, size / max(1, self._max_bytes - len(END_OF_TAR)))

    def plans(self) -> Iterator[ShardPlan]:
        """Yields the shards to write, and notes where their samples will be."""
        numbers = itertools.count(len(self.kept))
        filling: dict[str, tuple[ShardPlan, list[str], int]] = {}
        query = """SELECT key, split, file, "offset", size, checksum
            FROM samples ANTI JOIN kept USING (file) ORDER BY key"""
        for key, split, file, offset, size, checksum in self._database.rows(query):
            plan, keys, filled = filling.get(split, (None, [], 0))
            if plan and overflows(len(keys) + 1, filled + size, self._max_samples, self._max_bytes):
                yield self._noted(plan, keys)
                plan = None
            if plan is None:
                plan, keys, filled = ShardPlan(next(numbers), split), [], 0
            plan.places.append(Place(file, offset, size, checksum))
            keys.append(key)
            filling[split] = (plan, keys, filled + size)
        yield from (self._noted(plan, keys) for plan, keys, _ in filling.values())

    def _noted(self, plan: ShardPlan, keys: list[str]) -> ShardPlan:
        offsets = [0, *itertools.accumulate(place.size for place in plan.places[:-1])]
        moves = pa.table({"key": keys, "shard": [plan.number] * len(keys), "offset": offsets})
        self._database.run("INSERT INTO moves FROM new", new=moves)
        return plan
