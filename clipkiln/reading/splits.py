"""Which splits a reader takes, and which of them are held out of training."""

import re
from collections.abc import Sequence

from clipkiln.errors import UsageError, did_you_mean
from clipkiln.store.index import Version

ALL = "all"
_TRAINING = ("train", "training")
_HELD_OUT = re.compile(
    r"(mini)?(val|valid|validation|dev|test|testing|eval|evaluation|infer|h[eo]ld.?out)(?![a-z])",
    re.IGNORECASE,
)


def is_held_out(split: str) -> bool:
    """Whether the name is that of an evaluation split, such as `val`, `Test` or `test_2`."""
    return _HELD_OUT.match(split) is not None


def choose_splits(version: Version, split: str | None, dataset: str) -> list[str]:
    """Returns the splits that `split` stands for: by default train, or the only one there is."""
    names = list(version.splits)
    # Open-Sora-Plan's stills join other samples, and are samples only if nothing else is.
    stills = version.read.get("options", {}).get("stills_split")
    every = [name for name in names if name != stills] or names
    if split == ALL or (split is None and len(every) <= 1):
        return every
    if split is None:
        return _training_splits(every, version.config["split"]["default"], dataset)
    if split not in names:
        hint = did_you_mean(split, [*names, ALL])
        raise UsageError(f"{dataset} has no split {split!r}. {hint}")
    return [split]


def _training_splits(names: Sequence[str], default: str, dataset: str) -> list[str]:
    if training := [name for name in names if name.lower() in _TRAINING]:
        return training
    if default in names and not is_held_out(default):
        return [default]
    choices = ", ".join(f"split={name!r}" for name in (*names, ALL))
    raise UsageError(f"{dataset} has several splits, and none is train. Pass one of: {choices}.")
