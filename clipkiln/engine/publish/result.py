"""Puts the unchanged records and the ledger's together, as the tables of a version."""

import bisect
import heapq
import itertools
from collections.abc import Iterator
from operator import attrgetter, itemgetter

import pyarrow as pa
import xxhash
from msgspec.structs import replace

from clipkiln.engine.compare.database import Database
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.store import tables
from clipkiln.store.index import Shard
from clipkiln.store.outcomes import Outcome, sample_key
from clipkiln.util.hashing import fingerprint

_PRINTS = pa.schema({"key": pa.string(), "fingerprints": pa.string()})
_RECORD_OF_SAMPLE = "split_part(key, '_', 1)"
_TOUCHED = f"(relined OR key IN (SELECT {_RECORD_OF_SAMPLE} FROM moves))"


class Result:
    """All records of a run whose shards are written. `shards` has those by their plans' numbers."""

    def __init__(
        self, database: Database, unchanged: Unchanged, ledger: Ledger, shards: dict[int, Shard]
    ) -> None:
        self._database, self._unchanged, self.ledger = database, unchanged, ledger
        self._shards = shards
        # Sorted by split and first key, the order does not depend on the dataset's history.
        query = "SELECT shard FROM placed GROUP BY shard ORDER BY min(split), min(key)"
        self._order = database.numbers(query)
        self.shardlist = [shards[number] for number in self._order]

    def contents(self) -> str:
        """Returns the fingerprint of the built and rejected records, independent of row order."""
        built = xxhash.xxh3_128()
        changed = ((one.key, one.fingerprints) for one in self.ledger.outcomes())
        for piece in _merged(self._unchanged.fingerprints(), tables.in_groups(changed, _PRINTS)):
            built.update("".join(piece["fingerprints"].to_pylist()).encode())
        rejected = sum(
            int(fingerprint(one.source, (one.status, one.reason)), 16)
            for one in self.ledger.rejections()
        )
        return fingerprint(built.hexdigest(), str(rejected))

    def samples(self) -> Iterator[pa.Table]:
        """Yields the table of samples, in pieces."""
        order = pa.table({"shard": self._order, "position": range(len(self._order))})
        self._database.run("CREATE OR REPLACE TABLE positions AS FROM new", new=order)
        return self._database.tables(
            """SELECT key, position::INT AS shard, "offset", size, checksum, frames, height, width,
                source FROM placed JOIN positions USING (shard) ORDER BY position, "offset" """
        )

    def records(self) -> Iterator[pa.Table]:
        """Yields the table of records, in pieces. Rows that stay as they are, are not decoded."""
        touched = self._unchanged.outcomes(_TOUCHED)
        outcomes = heapq.merge(touched, self.ledger.outcomes(), key=attrgetter("key"))
        made = tables.record_rows(self._at_new_places(outcomes))
        return _merged(self._unchanged.stored_rows(f"NOT {_TOUCHED}"), made)

    def _at_new_places(self, outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
        query = f"SELECT {_RECORD_OF_SAMPLE} AS record, * FROM moves ORDER BY record"
        by_record = itertools.groupby(self._database.rows(query), itemgetter(0))
        record, moves = next(by_record, ("", iter(())))
        for outcome in outcomes:
            if outcome.key != record:
                yield outcome
                continue
            clips, new = list(outcome.clips), {key: place for _, key, *place in moves}
            for number, clip in enumerate(clips):
                if clip.sample and (moved := new.get(sample_key(record, number))):
                    file, offset = self._shards[moved[0]].url, moved[1]
                    place = replace(clip.sample.place, file=file, offset=offset)
                    clips[number] = replace(clip, sample=replace(clip.sample, place=place))
            yield replace(outcome, clips=clips)
            record, moves = next(by_record, ("", iter(())))


def _merged(*streams: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Merges streams of tables that are sorted by key. No table may be empty."""
    heads = {stream: head for stream in streams for head in itertools.islice(stream, 1)}
    while heads:
        last = min(head["key"][-1].as_py() for head in heads.values())
        taken = []
        for stream, head in list(heads.items()):
            count = bisect.bisect(head["key"], last, key=lambda key: key.as_py())
            taken.append(head[:count])
            heads[stream] = head[count:] if count < len(head) else next(stream, None)
            if heads[stream] is None:
                del heads[stream]
        yield pa.concat_tables(taken).sort_by("key") if taken[1:] else taken[0]
