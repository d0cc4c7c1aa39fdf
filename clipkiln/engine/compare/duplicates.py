"""Finds records that show the same thing, through an index on disk and not pair by pair."""

import contextlib
import functools
import itertools
import sqlite3
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from clipkiln.annotations.embeddings import Embedder
from clipkiln.engine.compare import repeats, semantic
from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.unchanged import Unchanged
from clipkiln.engine.pipeline import Pipeline
from clipkiln.filters import Filters
from clipkiln.store.outcomes import DUPLICATE, Outcome
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint
from clipkiln.video.analysis import signature

# Copies last as long as each other, within these seconds or this share.
_SECONDS, _SHARE = 0.25, 0.02


class Copy(msgspec.Struct, array_like=True):
    """The facts about a record by which it is compared with others."""

    key: str
    source: str
    split: str
    dropped: bool
    """Whether it is at present dropped as a duplicate."""
    content: str
    duration: float
    signature: bytes

    def likeness(self, other: "Copy") -> str:
        return "is the same as" if self.content == other.content else "looks the same as"


def judge(ledger: Ledger, unchanged: Unchanged, pipeline: Pipeline, storage: Storage) -> None:
    """Notes in the ledger which records go as duplicates, and which former ones stay."""
    filters = pipeline.settings.filter
    _add_unchanged_rivals(ledger, unchanged, filters.duplicates == "exact")
    if filters.duplicates == "semantic":
        embedder = next(one for one in pipeline.curation.annotators if isinstance(one, Embedder))
        embeddings = functools.partial(embedder.stored, storage)
        found = semantic.match(ledger, embeddings, filters.duplicate_similarity)
        ledger.set_verdicts((one.key, why) for one, why in found if why or one.is_duplicate)
    elif filters.duplicates == "clips":
        _judge_clips(ledger, filters)
    else:
        verdicts = match(ledger.outcomes(), filters)
        ledger.set_verdicts((one.key, why) for one, why in verdicts if why or one.dropped)


def _add_unchanged_rivals(ledger: Ledger, unchanged: Unchanged, exact: bool) -> None:
    """Moves the records into the ledger that may now lose to a new copy, or may come back."""
    while unchanged.count():
        known = itertools.chain(ledger.earlier(), ledger.outcomes())
        digests = {one.digest for one in known if one.is_rival}
        if not digests or not unchanged.release(digests if exact else None, ledger):
            return


def _judge_clips(ledger: Ledger, filters: Filters) -> None:
    """Drops copies of whole records, and then single clips, and notes the records to revive."""
    verdicts: list[tuple[str, str | None]] = []

    def staying() -> Iterator[Outcome]:
        for copy, why in match(ledger.outcomes(), filters):
            outcome = _with_repeats(ledger.outcome(copy.key))
            if why:
                ledger.set_outcome(outcome.rejected("filtered", DUPLICATE, why))
            else:
                yield outcome

    for new in repeats.without_repeats(staying(), filters.duplicate_distance):
        old = ledger.outcome(new.key)
        kept = [was for was, clip in zip(old.clips, new.clips, strict=True) if not clip.reason]
        if kept and (old.is_duplicate or any(clip.reason for clip in kept)):
            verdicts.append((new.key, None))
        elif kept:
            ledger.set_outcome(new)
        else:
            why = next((c.message for c in new.clips if c.refused_by == DUPLICATE), old.message)
            ledger.set_outcome(new.rejected("filtered", DUPLICATE, why))
    ledger.set_verdicts(verdicts)


def _with_repeats(outcome: Outcome) -> Outcome:
    """Forgets which of the record's clips were dropped as repeats."""
    clips = [
        replace(clip, reason="", message="", refused_by="")
        if clip.refused_by == DUPLICATE
        else clip
        for clip in outcome.clips
    ]
    return replace(outcome, clips=clips)


def match(outcomes: Iterable[Outcome], filters: Filters) -> Iterator[tuple[Copy, str | None]]:
    """Yields each built or dropped record, with the reason why it must go, or None.

    A record goes if it matches a better one, of another source, that stays. Since the ranking
    uses only the records themselves, neither row order nor history has a say.
    """
    rivals = (one for one in outcomes if one.is_rival)
    similar = filters.duplicates != "exact"
    with contextlib.closing(_Index(filters.duplicate_distance if similar else None)) as index:
        for copy in index.ranked(rivals):
            kept = next((one for one in index.matches(copy) if one.source != copy.source), None)
            if kept is None:
                index.add(copy)
                yield copy, None
            else:
                how = copy.likeness(kept)
                yield copy, f"it {how} {kept.source}, which stays (filter.duplicates)."


def straddling(outcomes: Iterable[Outcome], distance: float) -> Iterator[tuple[Copy, Copy]]:
    """Yields each built record that repeats a better one of another split, with that one."""
    with contextlib.closing(_Index(distance)) as index:
        for copy in index.ranked(one for one in outcomes if one.status == "built"):
            if other := next(index.matches(copy, outside=copy.split), None):
                yield copy, other
            index.add(copy)


class _Index:
    def __init__(self, distance: float | None) -> None:
        """Without a `distance`, only equal content matches."""
        self._distance = distance
        self._decode = msgspec.msgpack.Decoder(Copy).decode
        self._db = sqlite3.connect("")
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;
            CREATE TABLE waiting (pixels INT, bytes INT, source TEXT, key TEXT, copy BLOB);
            CREATE TABLE added (content TEXT, source TEXT, split TEXT, copy BLOB,
                                UNIQUE (content, source, split));
            CREATE TABLE bands (band INT, duration REAL, added INT,
                                PRIMARY KEY (band, duration, added)) WITHOUT ROWID;
            """
        )

    def close(self) -> None:
        self._db.close()

    def ranked(self, outcomes: Iterable[Outcome]) -> Iterator[Copy]:
        """Yields the records, the best first: by picture size, then file size, then name."""
        self._db.executemany("INSERT INTO waiting VALUES (?, ?, ?, ?, ?)", map(_row, outcomes))
        query = "SELECT copy FROM waiting ORDER BY pixels DESC, bytes DESC, source, key"
        return (self._decode(row[0]) for row in self._db.execute(query))

    def add(self, copy: Copy) -> None:
        row = (copy.content, copy.source, copy.split, msgspec.msgpack.encode(copy))
        added = self._db.execute("INSERT OR IGNORE INTO added VALUES (?, ?, ?, ?)", row)
        if added.rowcount and self._distance is not None and copy.signature:
            rows = [
                (band, copy.duration, added.lastrowid) for band in signature.bands(copy.signature)
            ]
            self._db.executemany("INSERT INTO bands VALUES (?, ?, ?)", rows)

    def matches(self, copy: Copy, outside: str | None = None) -> Iterator[Copy]:
        """Yields added records `outside` a split: equal ones, then near ones of other sources."""
        query = "SELECT copy FROM added WHERE content = ? AND split IS NOT ? ORDER BY rowid"
        for row in self._db.execute(query, (copy.content, outside)):
            yield self._decode(row[0])
        if self._distance is None or not copy.signature:
            return
        bands, slack = signature.bands(copy.signature), max(_SECONDS, _SHARE * copy.duration)
        query = (
            "SELECT copy FROM added WHERE rowid IN (SELECT added FROM bands WHERE band IN "
            f"({','.join('?' * len(bands))}) AND duration BETWEEN ? AND ?) "
            "AND source != ? AND split IS NOT ? ORDER BY rowid"
        )
        durations = (copy.duration - slack, copy.duration + slack)
        for row in self._db.execute(query, (*bands, *durations, copy.source, outside)):
            one = self._decode(row[0])
            if signature.distance(one.signature, copy.signature) <= self._distance:
                yield one


def _row(outcome: Outcome) -> tuple[int, int, str, str, bytes]:
    facts, digests = outcome.facts, list(outcome.files.values())
    # Where no video is read, a record is its other files; with none at all, it repeats nothing.
    content = fingerprint(digests[:1] if facts else digests or outcome.key, outcome.span)
    copy = Copy(
        outcome.key, outcome.source, outcome.split, outcome.status != "built", content,
        facts.duration if facts else 0, outcome.signature,
    )  # fmt: skip
    pixels = facts.height * facts.width if facts else 0
    return pixels, outcome.source_bytes, outcome.source, outcome.key, msgspec.msgpack.encode(copy)
