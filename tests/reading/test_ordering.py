from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clipkiln.reading import ordering

quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)


@st.composite
def epochs(draw):
    """An order over up to 40 uneven shards, and each row's bucket, of which some are empty."""
    starts = np.cumsum([0, *draw(st.lists(st.integers(1, 12), max_size=40))])
    seed, kinds = draw(st.none() | st.integers(-5, 2**70)), draw(st.integers(1, 9))
    buckets = np.random.default_rng(kinds).integers(kinds, size=starts[-1]).astype(np.uint8) ** 2
    return ordering.epoch_order(
        starts, seed, draw(st.integers(0, 9))
    ), buckets if kinds > 1 else None


DROP, KEEP = ordering.Leftovers(dropped=True), ordering.Leftovers(dropped=False)


def listed(steps):
    return [steps[step].tolist() for step in range(len(steps))]


def filled_one_by_one(order, buckets, batch):
    waiting, steps = {}, []
    for row in order.tolist():
        bucket = 0 if buckets is None else buckets[row]
        waiting.setdefault(bucket, []).append(row)
        if len(waiting[bucket]) == batch:
            steps.append(waiting.pop(bucket))
    return steps


@quick
@given(epochs(), st.integers(1, 20))
def test_training_steps_are_those_of_filling_buckets_one_by_one(epoch, batch):
    order, buckets = epoch
    assert sorted(order) == list(range(len(order)))
    assert listed(ordering.cut(order, buckets, batch, DROP)) == filled_one_by_one(*epoch, batch)


@quick
@given(epochs(), st.integers(1, 20))
def test_a_bucket_that_fills_no_step_gets_a_short_one_after_the_others(epoch, batch):
    order, buckets = epoch
    labels = np.zeros(len(order), int) if buckets is None else buckets
    sizes = np.bincount(labels, minlength=1)
    leftovers = ordering.Leftovers(True, sizes)
    steps, full = listed(ordering.cut(*epoch, batch, leftovers)), filled_one_by_one(*epoch, batch)
    rare = [np.flatnonzero(labels == n).tolist() for n in np.flatnonzero(sizes < batch)]
    assert steps[: len(full)] == full and len(steps) == leftovers.step_counts(sizes, batch).sum()
    assert sorted(map(sorted, steps[len(full) :])) == sorted(filter(None, rare))


@quick
@given(epochs(), st.integers(1, 5), st.integers(1, 7))
def test_evaluation_sees_each_row_once_in_equal_batches(epoch, batch, world):
    order, buckets = epoch
    steps, seen = ordering.cut(order, buckets, batch * world, KEEP), []
    for step in range(len(steps)):
        shares = [ordering.share(steps[step], rank, world) for rank in range(world)]
        (size,) = {len(rows) for rows, _ in shares}
        rows, marks = (np.concatenate(part) for part in zip(*shares, strict=True))
        assert 1 <= size <= batch and marks.sum() < world
        assert buckets is None or len(set(buckets[rows])) == 1
        seen += rows[~marks].tolist()
    assert sorted(seen) == list(range(len(order)))


@quick
@given(epochs(), st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), max_size=3))
def test_changing_the_batch_size_leaves_exactly_the_unseen_rows(epoch, runs):
    order, buckets = epoch
    left = order
    for batch, count in runs:
        seen = {row for step in filled_one_by_one(left, buckets, batch)[:count] for row in step}
        left = np.array([row for row in left if row not in seen], int)
    assert ordering.remaining(order, buckets, runs, DROP).tolist() == left.tolist()


def test_a_table_of_several_pieces():
    order = ordering.epoch_order(np.arange(0, 300_001, 3000), 0, 0)
    buckets = np.random.default_rng(0).geometric(0.3, len(order)).astype(np.uint8)
    assert listed(ordering.cut(order, buckets, 64, DROP)) == filled_one_by_one(order, buckets, 64)


def test_the_shuffle_mixes_shards_but_reads_few_at_a_time():
    order = ordering.epoch_order(np.arange(0, 32_001, 100), 0, 0)
    shards = order // 100
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.2
    assert np.mean(shards[1:] == shards[:-1]) < 0.1
    assert np.mean(np.diff(order) == 1) < 0.01
    spans = [np.flatnonzero(shards == shard)[[0, -1]] for shard in range(320)]
    assert max(sum(a <= at <= b for a, b in spans) for at, _ in spans) <= 16


def test_no_row_is_dropped_much_more_often_than_another():
    starts, dropped = np.array([0, 1, 3, 23]), Counter()
    for epoch in range(600):
        steps = ordering.cut(ordering.epoch_order(starts, 0, epoch), None, 6, DROP)
        dropped.update(set(range(23)) - set(steps.between(0, len(steps)).tolist()))
    assert len(dropped) == 23
    assert all(90 < count < 170 for count in dropped.values())  # 600 * 5 / 23 is 130
