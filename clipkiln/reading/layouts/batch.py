"""The batch of the layouts that give a dict."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree


class MovableBatch(dict[str, Any]):
    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "MovableBatch":
        """Returns the batch with its tensors on `device`."""
        return MovableBatch(
            (name, one.to(device, non_blocking=non_blocking) if isinstance(one, Tensor) else one)
            for name, one in self.items()
        )


# torchvision and torch.compile look inside a plain dict, but inside a subclass only if told to.
_pytree.register_pytree_node(
    MovableBatch,
    lambda batch: (list(batch.values()), list(batch)),
    lambda values, names: MovableBatch(zip(names, values, strict=True)),
)
