"""Lets a machine's batches fill the same parts in key order, so that those become the shards."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from clipkiln.conf.schema import ShardLimits
from clipkiln.engine.jobs import Batch, Part, Writing
from clipkiln.store import work
from clipkiln.store.filling import Filling
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import WORK, Storage

_PATIENCE_SECONDS = 0.5


class Turns:
    """A batch appends to the shared parts if it is its turn, and otherwise to parts of its own.

    No batch waits long for an earlier one's slow source, since a crash would lose it and workers
    would idle. Batches that are not lined up, as on Ray or for a bucket, never get a turn.
    """

    def __init__(self, storage: Storage, limits: ShardLimits) -> None:
        self._storage, self._limits = storage, limits
        self._line: deque[Writing] = deque()
        self._changed = threading.Condition()
        self._shared: Filling | None = None

    def line_up(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            with self._changed:
                self._line.append(batch.writing)
            yield batch

    def begin(self, writing: Writing) -> Filling:
        """Returns the parts for a batch that is ready to write, the same if it tries again."""
        with self._changed:
            while writing.filling is None and writing in self._line and not self._first(writing):
                if not self._changed.wait(_PATIENCE_SECONDS) and not self._first_is_writing():
                    break
            if writing.filling is None:
                writing.in_turn = self._first(writing)
                writing.filling = self._shared_parts() if writing.in_turn else self._new_parts()
            return writing.filling

    def in_order(
        self, parts: Iterable[Part], move: Callable[[str, list[Place], Filling], Filling]
    ) -> Iterator[Part]:
        """Yields the lined-up batches' results in their order, and passes the turn on.

        `move` appends to the shared parts a split's samples that were written out of turn.
        """
        finished: dict[str, Part] = {}
        for part in parts:
            finished[part.path] = part
            while self._line and (first := self._line[0]).outcomes in finished:
                if first.in_turn:
                    self._shared = first.filling
                else:
                    for (_, split), places in self._own_parts(first).items():
                        self._shared = move(split, places, self._shared_parts())
                with self._changed:
                    self._line.popleft()
                    self._changed.notify_all()
                yield finished.pop(first.outcomes)

    def close(self) -> None:
        with self._changed:
            self._line.clear()
            self._changed.notify_all()

    def _own_parts(self, writing: Writing) -> dict[tuple[str, str], list[Place]]:
        """Returns the places of a finished batch's new samples in key order, by part and split."""
        outcomes, parts = work.read_part(self._storage, writing.outcomes), defaultdict(list)
        for outcome in sorted(outcomes, key=lambda one: one.key):
            for key, _, sample in outcome.samples():
                if key in writing.samples:
                    parts[sample.place.file, outcome.split].append(sample.place)
        return parts

    def _first(self, writing: Writing) -> bool:
        return bool(self._line) and self._line[0] is writing

    def _first_is_writing(self) -> bool:
        """Whether the first batch in line waits for no source, so that its turn will soon end."""
        return bool(self._line) and self._line[0].filling is not None

    def _shared_parts(self) -> Filling:
        return self._shared or self._new_parts()

    def _new_parts(self) -> Filling:
        limits = self._limits
        return Filling(self._storage.staging(WORK), int(limits.max_mb * 1e6), limits.max_samples)
