"""Quick calls share a round trip to a worker, and a failure is still blamed on one alone."""

import threading
import time

import pytest

from clipkiln.engine.batch.dispatch import Dispatcher


def dispatched(make, calls):
    """Queues (rank, call) pairs behind a call that waits, and returns their futures."""
    dispatcher, queued = Dispatcher(1), threading.Event()
    dispatcher.submit((), lambda _: [queued.wait()], None)
    futures = [dispatcher.submit(rank, make, call, "kind") for rank, call in calls]
    queued.set()
    dispatcher.close()
    return futures


def test_only_the_culprit_of_a_group_fails():
    groups = []

    def divide(numbers):
        groups.append(numbers)
        return [100 // (number - 5) for number in numbers]

    futures = dispatched(divide, [((1,), number) for number in range(40)])
    with pytest.raises(ZeroDivisionError):
        futures.pop(5).result()
    assert [one.result() for one in futures] == [100 // (n - 5) for n in range(40) if n != 5]
    assert any(5 in group and len(group) > 1 for group in groups)


def test_slow_calls_go_alone_and_in_the_order_of_their_ranks(monkeypatch):
    groups = []
    monkeypatch.setattr(time, "perf_counter", lambda: 10.0 * len(groups))

    def note(numbers):
        groups.append(numbers)
        return numbers

    for future in dispatched(note, [((1 - number // 10,), number) for number in range(20)]):
        future.result()
    assert groups == [[number] for number in (*range(10, 20), *range(10))]
