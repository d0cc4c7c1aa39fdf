"""Reads a dataset so that each value of a column comes equally often."""

import copy
from collections.abc import Hashable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.reading import ordering
from clipkiln.reading.layouts.clip import Sample
from clipkiln.reading.ordering import Integers
from clipkiln.reading.reader import SampleReader
from clipkiln.util.hashing import fingerprint


class BalancedReader(SampleReader):
    """A reader whose numbers are slots, of which each value of `column` has the same number.

    A cell is the samples that have one value and one shape. Each slot belongs to one cell for
    good, so every epoch has the same steps of each shape. The cell's samples take turns in it.
    """

    def __init__(self, plain: SampleReader, column: str) -> None:
        vars(self).update(vars(plain))
        self._plain, self._in_turn = plain, True
        numbers, values = _values(plain, column)
        self.subset = fingerprint(plain.subset, xxhash.xxh3_128_hexdigest(values.tobytes()))
        self._shapes = plain.planned_buckets(1)
        shapes = np.zeros_like(numbers) if self._shapes is None else self._shapes[numbers]
        # Shuffled once, so that a cell's next samples do not all lie in the same few shards.
        ties = np.random.default_rng(0).permutation(len(numbers))
        by_cell = np.lexsort((ties, shapes, values))
        self._members, values, shapes = numbers[by_cell], values[by_cell], shapes[by_cell]
        self._firsts = np.flatnonzero(np.diff(values, prepend=-1) | np.diff(shapes, prepend=0))
        self._sizes = np.diff(self._firsts, append=len(numbers))
        self._values = int(values[-1]) + 1
        most_cells = int(np.bincount(values[self._firsts]).max())
        self._each = max(round(len(plain) / self._values), most_cells)
        self._quotas = _quotas(values[self._firsts], self._sizes, self._each)
        self._ends = np.cumsum(self._quotas)

    def __len__(self) -> int:
        return self._values * self._each

    def in_mix(self) -> "BalancedReader":
        """A mix reads some slots only in some epochs, so fixed turns could skip samples forever."""
        reader = copy.copy(self)
        reader._in_turn = False
        return reader

    def locate(self, slots: Integers | Sequence[int], epoch: int) -> tuple[Integers, Integers]:
        """Returns each slot's number in the plain reader, and which repeat of that sample it is."""
        # Neighbouring slots have different values, so any run of slots is balanced too.
        place, value = np.divmod(np.asarray(slots, np.int64), self._values)
        position = value * self._each + place
        cells = np.searchsorted(self._ends, position, side="right")
        quotas, sizes = self._quotas[cells], self._sizes[cells]
        within = position - (self._ends[cells] - quotas)
        start = epoch * quotas if self._in_turn else xxhash.xxh32_intdigest(b"%d" % epoch)
        return self._members[self._firsts[cells] + (start + within) % sizes], within // sizes

    def samples(
        self, numbers: Sequence[int], seed: int, epoch: int, normalize: bool = True, repeat: int = 0
    ) -> list[Sample]:
        located = np.transpose(self.locate(numbers, epoch)).tolist()
        return [
            self._plain.samples([number], seed, epoch, normalize, repeat * self._each + own)[0]
            for number, own in located
        ]

    def prefetch(self, numbers: Integers, epoch: int) -> None:
        self._plain.prefetch(self.locate(numbers, epoch)[0], epoch)

    def shuffled(self, seed: int | None, epoch: int, *draw: int) -> Integers:
        """Follows the plain order, which reads few shards at a time. Repeats go anywhere."""
        slots = np.arange(len(self))
        if seed is None:
            return slots
        numbers, repeats = self.locate(slots, epoch)
        ranks = np.argsort(ordering.epoch_order(self.starts, seed, epoch, *draw))[numbers]
        anywhere = np.random.default_rng([seed % 2**64, epoch, *draw, 1]).random(len(slots))
        return np.argsort(np.where(repeats, anywhere * len(self._plain), ranks), kind="stable")

    def planned_buckets(self, batch_size: int) -> Integers | None:
        self._plain.require_known_lengths(batch_size)
        if self._shapes is None:
            return None
        return self._shapes[self.locate(np.arange(len(self)), 0)[0]]

    def batch_kind(self, number: int) -> Hashable:
        return self._plain.batch_kind(int(self.locate([number], 0)[0][0]))


def _values(reader: SampleReader, name: str) -> tuple[Integers, Integers]:
    """Pairs sample numbers with numbers for their values. A list gives a pair for each item."""
    table = reader.table([name.lower()])
    names = {column.lower(): column for column in table.column_names}
    if name.lower() not in names:
        hint = did_you_mean(name, table.column_names)
        raise UsageError(f"balance={name!r} is not a column of {reader}. {hint}")
    column = table[names[name.lower()]].combine_chunks()
    numbers = np.arange(len(column))
    if pa.types.is_list(column.type):
        column = pc.if_else(
            pc.equal(pc.list_value_length(column).fill_null(0), 0),
            pa.scalar([None], column.type),
            column,
        )
        numbers, column = pc.list_parent_indices(column).to_numpy(), column.flatten()
    if column.null_count == len(column):
        raise UsageError(
            f"balance={name!r}: no sample of {reader} has a value in that column. Name another."
        )
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    values = pc.dictionary_encode(column, null_encoding="encode").indices
    return numbers.astype(np.int64), values.to_numpy().astype(np.int64)


def _quotas(values: Integers, sizes: Integers, each: int) -> Integers:
    """Shares each value's slots among its cells by size, with at least one for every cell."""
    wanted = each * sizes / np.bincount(values, sizes)[values]
    weights = np.maximum(wanted - 1, 1e-3)
    spare = each - np.bincount(values)
    shares = spare[values] * weights / np.bincount(values, weights)[values]
    quotas: Integers = 1 + np.diff(np.round(np.cumsum(shares)), prepend=0).astype(np.int64)
    return quotas
