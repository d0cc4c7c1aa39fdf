"""Batches for training and evaluation, in equal steps on every rank."""

import operator
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import torch
import torch.distributed
from torch.utils.data import DataLoader

from clipkiln.errors import UsageError
from clipkiln.reading import ordering
from clipkiln.reading.dataset import Dataset
from clipkiln.reading.feeding import Fetcher, Schedule, unchanged


class _State(msgspec.Struct, frozen=True):
    digest: str
    version: int
    split: str | None
    shuffle: bool
    drop_last: bool
    seed: int
    epoch: int
    progress: list[list[int]]
    """Each global batch size that this epoch has run under, with the steps taken at it."""


class Loader:
    """Iterates over a dataset in batches of one shape each. docs/reading.md is its manual.

    `batch_size` is one rank's. `drop_last` follows `shuffle` unless it is given: training drops
    what cannot fill a step, and evaluation sees every sample, with repeats marked in `padding`.
    The options after `drop_last` are those of torch's DataLoader.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 8,
        shuffle: bool = True,
        seed: int = 0,
        num_workers: int = 4,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        drop_last: bool | None = None,
        pin_memory: bool | None = None,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        multiprocessing_context: Any = None,
        worker_init_fn: Callable[[int], None] | None = None,
    ) -> None:
        if not isinstance(data, Dataset):
            raise TypeError(f"Loader reads a clipkiln.Dataset, not {data!r}. Open one first.")
        batch_size = _whole("batch_size", batch_size, 1)
        num_workers = _whole("num_workers", num_workers, 0)
        rank, world_size = _place_in_job(rank, world_size)
        self._data, self._batch = data, batch_size * world_size
        self._buckets = data._buckets(batch_size) if self._batch > 1 else None
        self._state = _State(
            digest=data._version.digest,
            version=data.version,
            split=data._split,
            shuffle=bool(shuffle),
            drop_last=bool(shuffle if drop_last is None else drop_last),
            seed=operator.index(seed),
            epoch=0,
            progress=[],
        )
        self._resuming = False
        self._sizes = (
            np.array([len(data)]) if self._buckets is None else ordering.bucket_sizes(self._buckets)
        )
        self._warn_of_unseen()
        self._schedule = Schedule(data, rank, world_size)
        self._loader = DataLoader(
            Fetcher(data),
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

    def __len__(self) -> int:
        """The number of steps in a whole epoch."""
        return int(ordering.step_counts(self._sizes, self._batch, self._state.drop_last).sum())

    def __repr__(self) -> str:
        return (
            f"<Loader: {len(self):,} steps of {self._batch:,} samples an epoch; "
            f"{self.dropped:,} of {len(self._data):,} samples are dropped>"
        )

    @property
    def dropped(self) -> int:
        """How many samples each epoch leaves out, over all ranks."""
        return int((self._sizes % self._batch).sum()) if self._state.drop_last else 0

    @property
    def epoch(self) -> int:
        return self._state.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's order and draws. A loaded state's own epoch keeps its place."""
        epoch = _whole("epoch", epoch, 0)
        if not self._resuming or epoch != self.epoch:
            self._state = msgspec.structs.replace(self._state, epoch=epoch, progress=[])
            self._resuming = False

    def __iter__(self) -> Iterator[Any]:
        progress = self._state.progress if self._resuming else []
        if not progress or progress[-1][0] != self._batch:
            progress = [*progress, [self._batch, 0]]
        state = self._state = msgspec.structs.replace(self._state, progress=progress)
        self._resuming = False
        starts = self._data._table.starts
        order = ordering.epoch_order(starts, state.seed if state.shuffle else None, state.epoch)
        order = ordering.remaining(order, self._buckets, progress[:-1], state.drop_last)
        steps = ordering.cut(order, self._buckets, self._batch, state.drop_last)
        self._schedule.start(steps, progress[-1][1], state.seed, state.epoch)
        return self._hand_over(iter(self._loader), progress[-1])

    @staticmethod
    def _hand_over(batches: Iterator[Any], run: list[int]) -> Iterator[Any]:
        for batch in batches:
            if isinstance(batch, Exception):
                try:
                    raise batch
                finally:  # or the traceback would keep this frame, and so the workers, alive
                    del batch, batches
            run[1] += 1
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Returns the place after the last batch yielded, as plain values equal on all ranks."""
        state: dict[str, Any] = msgspec.to_builtins(self._state)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, under its seed and epoch."""
        try:
            saved = msgspec.convert(state, _State)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"This is not a Loader's state ({error}). Pass what state_dict() returned."
            ) from None
        if saved.digest != self._state.digest:
            raise UsageError(
                f"The state was saved on another dataset version (number {saved.version}) than "
                f"version {self._data.version} of {self._data._storage}. Open that one with "
                f"Dataset(path, version={saved.version}), or start a new epoch with set_epoch()."
            )
        for name in ("split", "shuffle", "drop_last"):
            if (then := getattr(saved, name)) != (now := getattr(self._state, name)):
                raise UsageError(
                    f"The state was saved with {name}={then!r}, but this loader has "
                    f"{name}={now!r}. Make them equal, or start a new epoch with set_epoch()."
                )
        self._state, self._resuming = saved, True

    def _warn_of_unseen(self) -> None:
        unseen = int(self._sizes[self._sizes < self._batch].sum())
        if unseen and self._state.drop_last:
            warnings.warn(
                f"{unseen:,} of the {len(self._data):,} samples in {self._data._storage} will "
                f"never be seen: too few have their shape to fill a step of {self._batch}. Lower "
                "batch_size, pass drop_last=False, or build with fewer buckets.",
                stacklevel=3,
            )


def _whole(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise UsageError(f"{name} is {value!r}. Give a whole number of {least} or more.")
    return int(value)


def _place_in_job(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fills in a missing rank or world size from torch.distributed, or torchrun's variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        job = torch.distributed.get_rank(), torch.distributed.get_world_size()
    else:
        job = int(os.environ.get("RANK") or -1), int(os.environ.get("WORLD_SIZE") or 1)
    world_size = _whole("world_size", job[1] if world_size is None else world_size, 1)
    if rank is None and world_size > 1 and job[0] < 0:
        raise UsageError(
            f"world_size is {world_size}, but this process's rank is unknown. Pass rank=, or "
            "make the loader after torch.distributed.init_process_group()."
        )
    rank = _whole("rank", (job[0] if world_size > 1 else 0) if rank is None else rank, 0)
    if rank >= world_size:
        raise UsageError(f"rank is {rank}, but world_size is {world_size}. Ranks count from 0.")
    return rank, world_size
