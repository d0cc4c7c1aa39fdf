"""Finds the range of the floats that a user's transforms give, so that none is normalized twice."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

Range = Literal["0 to 1", "0 to 255", "normalized"]


def has_normalize(step: Any) -> bool:
    """Whether a transform is a Normalize, or a pipeline that holds one."""
    inner = step if isinstance(step, torch.nn.Sequential) else getattr(step, "transforms", ())
    return type(step).__name__.startswith("Normalize") or any(map(has_normalize, inner))


def tried_range(transform: Callable[[dict[str, Any]], Tensor], sample: dict[str, Any]) -> Range:
    """Runs `transform` on a black and a white copy, since a sample's own values cannot tell."""
    means = []
    for level in (0, 255):
        copies = {name: v.clone() for name, v in sample.items() if isinstance(v, Tensor)}
        copies["video"].fill_(level)
        means.append(float(transform(sample | copies).float().mean()))
    if min(means) < -0.2:
        return "normalized"
    return "0 to 255" if max(means) > 16 else "0 to 1"
