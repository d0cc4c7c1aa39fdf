"""An epoch's steps as arithmetic on row numbers, which every rank works out for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.errors import UsageError

Integers = NDArray[np.integer[Any]]

WINDOW_SHARDS = 16
"""How many shards are shuffled together, and so are being read at one time."""
_PIECE_ROWS = 1 << 17


def whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise UsageError(f"{name} is {value!r}. Give a whole number of {least} or more.")
    return int(value)


def apportion(total: int, weights: Sequence[float] | Integers, least: int = 0) -> Integers:
    """Splits `total` into whole numbers in proportion to `weights`.

    A weight above 0 gets `least` or more, at the cost of the largest shares, if they have more.
    """
    ends = np.cumsum(weights, dtype=np.float64)
    rounded = np.array(np.diff(np.round(total * (ends / ends[-1])), prepend=0), np.int64)
    shares: Integers = np.maximum(rounded, least * (np.asarray(weights) > 0))
    for _ in range(int(shares.sum()) - total):
        if shares.max() > least:
            shares[shares.argmax()] -= 1
    return shares


def turns(buckets: Integers, count: int, epoch: int, least: int) -> Integers:
    """Returns how often each row is read in an epoch that takes `count` of them.

    Every bucket gets its share, and goes round its rows from where the last epoch stopped.
    """
    times = np.zeros(len(buckets), np.int64)
    if count:
        sizes = bucket_sizes(buckets)
        groups = np.split(np.argsort(buckets, kind="stable"), np.cumsum(sizes)[:-1])
        for rows, quota in zip(groups, apportion(count, sizes, least).tolist(), strict=True):
            if quota:
                rounds, rest = divmod(quota, len(rows))
                times[rows] = rounds
                times[np.roll(rows, -(epoch * quota % len(rows)))[:rest]] += 1
    return times


def epoch_order(starts: Integers, seed: int | None, *draw: int) -> Integers:
    """Shuffles the row numbers, unless `seed` is None. `starts` holds each shard's first row."""
    total = int(starts[-1])
    rows: Integers = np.arange(total, dtype=np.int32 if total < 2**31 else np.int64)
    if seed is None or not total:
        return rows
    rng = np.random.default_rng([seed % 2**64, *draw])
    shards = rng.permutation(len(starts) - 1)
    filled = 0
    for window in np.array_split(shards, -(-len(shards) // WINDOW_SHARDS)):
        mixed = np.concatenate([np.arange(starts[shard], starts[shard + 1]) for shard in window])
        rng.shuffle(mixed)
        rows[filled : filled + len(mixed)] = mixed
        filled += len(mixed)
    return rows


@dataclass(frozen=True)
class Steps:
    """Step i is `rows[firsts[i] : ends[i]]`, for all ranks together."""

    rows: Integers
    firsts: Integers
    ends: Integers

    def __len__(self) -> int:
        return len(self.firsts)

    def __getitem__(self, step: int) -> Integers:
        return self.rows[self.firsts[step] : self.ends[step]]

    def between(self, start: int, stop: int) -> Integers:
        """Returns the rows of the steps from `start` up to `stop`, in order."""
        firsts, ends = self.firsts[start:stop], self.ends[start:stop]
        return self.rows[_ranges(firsts, ends - firsts)]


def bucket_sizes(buckets: Integers) -> Integers:
    sizes = np.zeros(int(buckets.max(initial=0)) + 1, np.int64)
    for piece in _pieces(len(buckets)):
        sizes += np.bincount(buckets[piece], minlength=len(sizes))
    return sizes


@dataclass(frozen=True)
class Leftovers:
    """What becomes of the rows of a bucket that cannot fill one more step."""

    dropped: bool
    rare_sizes: Integers | None = None
    """Each bucket's size in a whole epoch. If given, a bucket smaller than a step is kept."""

    def rare_buckets(self, batch: int) -> Integers:
        """Lists the buckets that would never be seen without a short step of their own."""
        if self.rare_sizes is None or not self.dropped:
            return np.zeros(0, np.int64)
        return np.flatnonzero((self.rare_sizes > 0) & (self.rare_sizes < batch))

    def step_counts(self, sizes: Integers, batch: int) -> Integers:
        counts = sizes // batch if self.dropped else -(-sizes // batch)
        rare = self.rare_buckets(batch)
        rare = rare[rare < len(sizes)]
        counts[rare] = sizes[rare] > 0
        return counts


def cut(order: Integers, buckets: Integers | None, batch: int, leftovers: Leftovers) -> Steps:
    """Cuts `order` into steps of `batch` rows of one bucket, in the order that they fill up.

    The short steps of rare buckets never fill up, so they come last.
    """
    if buckets is None or batch == 1:
        (count,) = leftovers.step_counts(np.array([len(order)]), batch)
        firsts = np.arange(0, count * batch, batch, dtype=order.dtype)
        return Steps(order, firsts, firsts + np.minimum(batch, len(order) - firsts))
    labels = buckets[order]
    sizes = bucket_sizes(labels)
    positions = np.empty_like(order)
    _sort_positions(labels, sizes, positions)
    counts, limits = leftovers.step_counts(sizes, batch), np.cumsum(sizes)
    firsts = np.repeat(limits - sizes, counts) + batch * _ranges(np.zeros_like(counts), counts)
    ends = np.minimum(firsts + batch, np.repeat(limits, counts))
    turn = np.lexsort((positions[ends - 1], (ends - firsts < batch) & leftovers.dropped))
    for piece in _pieces(len(order)):
        positions[piece] = order[positions[piece]]
    return Steps(positions, firsts[turn], ends[turn])


def remaining(
    order: Integers,
    buckets: Integers | None,
    earlier: Sequence[Sequence[int]],
    leftovers: Leftovers,
) -> Integers:
    """Removes the rows that `earlier` runs have read. A run is (global batch size, steps)."""
    unseen = np.ones(int(order.max(initial=0)) + 1 if earlier else 0, bool)
    for batch, steps in earlier:
        unseen[cut(order, buckets, batch, leftovers).between(0, steps)] = False
        order = order[unseen[order]]
    return order


def share(step: Integers, rank: int, world_size: int) -> tuple[list[int], list[bool]]:
    """Returns a rank's rows of a step, and which are repeats that only even out a short step."""
    size = -(-len(step) // world_size)
    slots = np.arange(rank * size, (rank + 1) * size)
    return step[slots % len(step)].tolist(), (slots >= len(step)).tolist()


def _sort_positions(labels: Integers, sizes: Integers, out: Integers) -> None:
    """Writes a stable argsort of `labels` to `out`, without np.argsort's 16 bytes a row."""
    free = np.cumsum(sizes) - sizes
    for piece in _pieces(len(labels)):
        counts = np.bincount(labels[piece], minlength=len(sizes))
        out[_ranges(free, counts)] = piece.start + np.argsort(labels[piece], kind="stable")
        free += counts


def _pieces(length: int) -> Iterator[slice]:
    """Splits a range into slices, since NumPy would widen all indices to 64 bits at once."""
    return (slice(start, start + _PIECE_ROWS) for start in range(0, length, _PIECE_ROWS))


def _ranges(firsts: Integers, lengths: Integers) -> Integers:
    """Concatenates `range(first, first + length)` over all pairs."""
    before = np.cumsum(lengths, dtype=firsts.dtype) - lengths
    joined: Integers = np.repeat(firsts - before, lengths)
    joined += np.arange(len(joined), dtype=joined.dtype)
    return joined
