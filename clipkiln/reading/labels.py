"""Class ids across the datasets of a mix, and as multi-label targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from clipkiln.errors import UsageError


def joined_classes(datasets: Sequence[Mapping[str, int]]) -> dict[str, int]:
    """Gives each name one id: the first that it has, unless an earlier name has taken that."""
    joined: dict[str, int] = {}
    for classes in datasets:
        taken = set(joined.values())
        new = [name for name in classes if name not in joined]
        joined |= {name: classes[name] for name in new if classes[name] not in taken}
        clashing = [name for name in new if name not in joined]
        free = max(joined.values(), default=-1) + 1
        joined |= {name: number for number, name in enumerate(clashing, free)}
    return joined


def renumber(sample: dict[str, Any], ids: Mapping[int, int]) -> None:
    """Replaces these class ids wherever the sample holds one."""
    meta = sample["meta"]
    if isinstance(sample.get("label"), int):
        sample["label"] = ids.get(sample["label"], sample["label"])
    if "labels" in meta:
        meta["labels"] = [ids.get(label, label) for label in meta["labels"]]
    for segment in meta.get("segments", ()):
        segment["class"] = ids.get(segment["class"], segment["class"])
    for name in sample.keys() & {"labels", "segment_labels"}:
        sample[name].apply_(lambda label: ids.get(label, label))


def multi_hot(labels: Tensor, classes: int) -> Tensor:
    """Turns (..., N) class ids, padded with -1, into (..., classes) zeros and ones."""
    if not classes:
        raise UsageError("The dataset has no labels. Build it from a manifest that has some.")
    targets = torch.zeros(*labels.shape[:-1], classes + 1, device=labels.device)
    return targets.scatter_(-1, labels + 1, 1.0)[..., 1:]
