"""Where a loader stands: in its epoch, and among the processes of its job."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import torch.distributed

from clipkiln.errors import UsageError
from clipkiln.reading.mix import MixReader
from clipkiln.reading.ordering import whole
from clipkiln.reading.reader import SampleReader
from clipkiln.reading.splits import ALL
from clipkiln.util.hashing import fingerprint

UNKNOWN_RANK = (
    "There are several processes, but this one's rank is unknown. Pass rank=, or use the loader "
    "after torch.distributed.init_process_group()."
)


class LoaderState(msgspec.Struct, frozen=True):
    digest: str
    version: int
    split: str | None
    shuffle: bool
    drop_last: bool
    seed: int
    epoch: int
    progress: list[list[int]]
    """Each global batch size that this epoch has run under, with the steps taken at it."""
    subset: str | None = None
    """A fingerprint of the samples that a condition or a mix chose."""
    least: int = 0
    """The fewest samples that this epoch takes of each dataset of a mix, and of each shape."""
    ended: bool = False
    """Whether the loop over this epoch has run to its end."""

    @classmethod
    def at_start(
        cls, reader: SampleReader | MixReader, shuffle: bool, drop_last: bool, seed: int
    ) -> "LoaderState":
        first, subset = reader.readers[0], reader.subset
        if isinstance(reader, MixReader):
            members = [(one.version.digest, one.split, one.subset) for one in reader.readers]
            subset = fingerprint(subset, members)
        opened = first.version.digest, first.version.version, first.split
        return cls(*opened, bool(shuffle), bool(drop_last), seed, 0, [], subset, least=1)

    def resumed(
        self, state: Mapping[str, Any], dataset: str, fixed: Sequence[str]
    ) -> "LoaderState":
        """Reads a saved state, which must have the same samples and the same `fixed` options."""
        try:
            saved = msgspec.convert(state, LoaderState)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"This is not a Loader's state ({error}). Pass what state_dict() returned."
            ) from None
        if saved.digest != self.digest:
            raise UsageError(
                f"The state was saved on another dataset version (number {saved.version}) than "
                f"version {self.version} of {dataset}. Open that one with "
                f"Dataset(path, version={saved.version}), or start a new epoch with set_epoch()."
            )
        before, own = (
            msgspec.structs.asdict(side) | {"split": side.split or ALL} for side in (saved, self)
        )
        for name in fixed:
            if before[name] != own[name]:
                raise UsageError(
                    f"The state was saved with {name}={before[name]!r}, but this loader has "
                    f"{name}={own[name]!r}. Make them equal, or start a new epoch with set_epoch()."
                )
        if saved.subset != self.subset:
            raise UsageError(
                "The state was saved on other samples: where=, balance=, or a Mix's datasets, "
                "splits, versions or weights, have changed. Make them equal, or start a new epoch "
                "with set_epoch()."
            )
        return saved


def in_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def place_in_job(rank: int | None, world_size: int | None) -> tuple[int, int] | None:
    """Fills in a missing rank or world size from torch.distributed, or torchrun's variables.

    Returns None where a launcher has set only WORLD_SIZE, and the process group is yet to come.
    """
    if in_process_group():
        job = torch.distributed.get_rank(), torch.distributed.get_world_size()
    else:
        job = int(os.environ.get("RANK") or -1), int(os.environ.get("WORLD_SIZE") or 1)
    size = whole("world_size", job[1] if world_size is None else world_size, 1)
    if rank is None and size > 1 and job[0] < 0:
        if world_size is None:
            return None
        raise UsageError(UNKNOWN_RANK)
    rank = whole("rank", (job[0] if size > 1 else 0) if rank is None else rank, 0)
    if rank >= size:
        raise UsageError(f"rank is {rank}, but world_size is {size}. Ranks count from 0.")
    return rank, size
