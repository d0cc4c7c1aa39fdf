"""Batches for training and evaluation, in equal steps on every rank."""

import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import torch
from msgspec import to_builtins
from msgspec.structs import replace
from torch.utils.data import DataLoader

from clipkiln.errors import UsageError
from clipkiln.reading import ordering
from clipkiln.reading.dataset import Dataset
from clipkiln.reading.loading.feeding import Fetcher, Schedule, unchanged
from clipkiln.reading.loading.state import UNKNOWN_RANK, LoaderState, in_process_group, place_in_job
from clipkiln.reading.mix import Mix
from clipkiln.reading.ordering import whole
from clipkiln.util.processes import usable_cores


class Loader:
    """Iterates over a dataset in batches of one shape each. docs/reading.md is its manual.

    `batch_size` is one rank's. In training each pass is a new epoch, which drops what cannot fill
    a step; a shape that is too rare to fill any gets a short step. Evaluation, which is a pass
    over val or test or an unshuffled one, sees every sample, with repeats marked in `padding`.
    `num_workers` defaults to one for each core, up to four. `collate_fn` takes a list of samples.
    The options after it are those of torch's DataLoader.
    """

    def __init__(
        self,
        data: Dataset | Mix,
        batch_size: int = 8,
        shuffle: bool = True,
        seed: int = 0,
        num_workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        drop_last: bool | None = None,
        collate_fn: Callable[[list[dict[str, Any]]], Any] | None = None,
        pin_memory: bool | None = None,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        multiprocessing_context: Any = None,
        worker_init_fn: Callable[[int], None] | None = None,
    ) -> None:
        if not isinstance(data, Dataset | Mix):
            raise TypeError(f"Loader reads a clipkiln.Dataset or Mix, not {data!r}. Open one.")
        self._batch_size = whole("batch_size", batch_size, 1)
        if num_workers is None:
            num_workers = min(4, usable_cores())
        num_workers = whole("num_workers", num_workers, 0)
        self._reader = reader = data._reader
        self._trains = bool(shuffle) and not reader.evaluates
        self._drop_last_given, self._collates = drop_last is not None, collate_fn is None
        drop_last = self._trains if drop_last is None else drop_last
        self._start = LoaderState.at_start(reader, shuffle, drop_last, operator.index(seed))
        self._state, self._resuming, self._epoch_is_spent = self._start, False, False
        self._given = rank, world_size
        self._enter(place_in_job(rank, world_size))
        self._schedule = Schedule(reader)
        self._loader = DataLoader(
            Fetcher(reader, collate_fn),
            batch_size=None,
            sampler=self._schedule,
            collate_fn=unchanged,
            num_workers=num_workers,
            pin_memory=torch.cuda.is_available() if pin_memory is None else pin_memory,
            persistent_workers=persistent_workers and num_workers > 0,
            prefetch_factor=prefetch_factor if num_workers else None,
            multiprocessing_context=multiprocessing_context if num_workers else None,
            worker_init_fn=worker_init_fn,
            # Or each pass would draw from torch's global generator, and a resumed run differ.
            generator=torch.Generator(),
        )

    def _enter(self, place: tuple[int, int] | None) -> None:
        """Plans the steps for this rank and world size, or for one process until they are known."""
        self._place = place
        self._batch = self._batch_size * (place[1] if place else 1)
        stacked = self._batch_size if self._collates else 1  # a collate_fn may pad unknown lengths
        self._buckets = self._reader.buckets(stacked) if self._batch > 1 else None
        self._sizes = self._reader.bucket_sizes(self._buckets, self._state.least)
        unseen = int(self._sizes[self._sizes < self._batch].sum())
        if unseen and self._drop_last_given and self._state.drop_last:
            warnings.warn(
                f"{unseen:,} of the {len(self._reader):,} samples in {self._reader} will "
                f"never be seen: too few have their shape to fill a step of {self._batch}. Lower "
                "batch_size, or leave out drop_last=True.",
                stacklevel=3,
            )

    def _set_state(self, state: LoaderState) -> None:
        if state.least != self._state.least:
            self._sizes = self._reader.bucket_sizes(self._buckets, state.least)
        self._state = state

    @property
    def _leftovers(self) -> ordering.Leftovers:
        rare_sizes = None if self._drop_last_given else self._sizes
        return ordering.Leftovers(self._state.drop_last, rare_sizes)

    def _joined(self) -> tuple[int, int]:
        """Returns the rank and world size, following a process group that began after __init__."""
        if self._place is None or in_process_group():
            place = place_in_job(*self._given)
            if place != self._place:
                self._enter(place)
        if self._place is None:
            raise UsageError(UNKNOWN_RANK)
        return self._place

    def __len__(self) -> int:
        """The number of steps in a whole epoch."""
        self._joined()
        return int(self._leftovers.step_counts(self._sizes, self._batch).sum())

    def __repr__(self) -> str:
        return (
            f"<Loader: {len(self):,} steps of {self._batch:,} samples an epoch; "
            f"{self.dropped:,} of {len(self._reader):,} samples are dropped>"
        )

    @property
    def dropped(self) -> int:
        """How many samples each epoch leaves out, over all ranks."""
        self._joined()
        room = self._leftovers.step_counts(self._sizes, self._batch) * self._batch
        return int((self._sizes - room).clip(0).sum())

    @property
    def sampler(self) -> Self:
        """The loader itself, for trainers that call `loader.sampler.set_epoch`."""
        return self

    @property
    def epoch(self) -> int:
        """The epoch that was last set, loaded or begun."""
        return self._state.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's order and draws. A loaded state's own epoch keeps its place."""
        epoch = whole("epoch", epoch, 0)
        self._epoch_is_spent = False
        if not self._resuming or epoch != self.epoch:
            self._set_state(replace(self._start, seed=self._state.seed, epoch=epoch))
            self._resuming = False

    def __iter__(self) -> Iterator[Any]:
        # A pass begins at its first batch, because Lightning sets the epoch after calling iter().
        batches, run = self._begin()
        state = self._state
        for batch in batches:
            if isinstance(batch, Exception):
                try:
                    raise batch
                finally:  # or the traceback would keep this frame, and so the workers, alive
                    del batch, batches
            run[1] += 1
            # A look at the first batch is no pass, or one rank's look would part it from the rest.
            if self._state is state and sum(steps for _, steps in state.progress) > 1:
                self._epoch_is_spent = True
            yield batch
        if self._state is state:
            self._state, self._epoch_is_spent = replace(state, ended=True), True

    def _begin(self) -> tuple[Iterator[Any], list[int]]:
        """Starts a pass, and returns its batches and its entry in the state's `progress`."""
        place = self._joined()
        if self._epoch_is_spent or not self._resuming:
            self._resuming = False
            self.set_epoch(self.epoch + (self._epoch_is_spent and self._trains))
        progress = self._state.progress
        if not progress or progress[-1][0] != self._batch:
            progress = [*progress, [self._batch, 0]]
        state = self._state = replace(self._state, progress=progress, ended=False)
        self._resuming = False
        seed = state.seed if state.shuffle else None
        order = self._reader.order(seed, state.epoch, self._buckets, state.least)
        order = ordering.remaining(order, self._buckets, progress[:-1], self._leftovers)
        steps = ordering.cut(order, self._buckets, self._batch, self._leftovers)
        self._schedule.start(steps, progress[-1][1], state.seed, state.epoch, place)
        return iter(self._loader), progress[-1]

    def state_dict(self) -> dict[str, Any]:
        """Returns the place after the last batch yielded, as plain values equal on all ranks."""
        state: dict[str, Any] = to_builtins(self._state)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, under its seed and epoch."""
        fixed = ["split", "shuffle", *(["drop_last"] if self._drop_last_given else [])]
        self._set_state(self._start.resumed(state, str(self._reader), fixed))
        self._resuming, self._epoch_is_spent = True, self._state.ended
