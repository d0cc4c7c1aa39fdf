"""Orders the calls that wait for a worker, and sends quick ones together."""

import contextlib
import heapq
import itertools
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

A = TypeVar("A")
T = TypeVar("T")

Rank = tuple[int, ...]
"""Calls with lower ranks are made first."""

_GROUP_SECONDS, _LARGEST_GROUP = 0.4, 32


class _Waiting(NamedTuple):
    rank: Rank
    order: int
    make: Callable[[list[Any]], list[Any]]
    call: Any
    kind: Hashable
    future: Future[Any]


class Dispatcher:
    """Makes calls on `count` threads.

    A round trip to a worker costs the driver several times as much as one more call within it.
    """

    def __init__(self, count: int) -> None:
        self._count, self._busy = count, 0
        self._threads = ThreadPoolExecutor(count, "clipkiln-worker")
        self._waiting: list[_Waiting] = []
        self._order = itertools.count()
        self._seconds: dict[Hashable, float] = {}
        """How long the latest calls of each kind took, each."""
        self._lock = threading.Lock()

    def submit(
        self, rank: Rank, make: Callable[[list[A]], list[T]], call: A, kind: Hashable = None
    ) -> Future[T]:
        """Queues a call. `make` may get others of the same rank and `kind` with it, if it has one.

        If such a group fails, its calls are made again one by one, to find the one to blame.
        """
        future: Future[T] = Future()
        with self._lock:
            heapq.heappush(
                self._waiting, _Waiting(rank, next(self._order), make, call, kind, future)
            )
            if self._busy < self._count:
                self._threads.submit(self._work)
                self._busy += 1
        return future

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    def _work(self) -> None:
        while group := self._next_group():
            group = [one for one in group if one.future.set_running_or_notify_cancel()]
            if group[1:]:
                with contextlib.suppress(Exception):
                    self._make(group)
                    continue
            for one in group:
                try:
                    self._make([one])
                except BaseException as error:  # noqa: BLE001 - raised again by whoever waits
                    one.future.set_exception(error)

    def _next_group(self) -> list[_Waiting]:
        """Takes calls that should soon be done, and leaves most that wait to other threads."""
        with self._lock:
            if not self._waiting:
                self._busy -= 1
                return []
            group = [first := heapq.heappop(self._waiting)]
            quick = _GROUP_SECONDS / self._seconds.get(first.kind, _GROUP_SECONDS)
            size = int(min(quick, _LARGEST_GROUP, len(self._waiting) / (2 * self._count)))
            while len(group) < size:
                if (self._waiting[0].rank, self._waiting[0].kind) != (first.rank, first.kind):
                    break
                group.append(heapq.heappop(self._waiting))
            return group

    def _make(self, group: list[_Waiting]) -> None:
        start, first = time.perf_counter(), group[0]
        results = first.make([one.call for one in group])
        if first.kind is not None:
            self._seconds[first.kind] = (time.perf_counter() - start) / len(group)
        for one, result in zip(group, results, strict=True):
            one.future.set_result(result)
