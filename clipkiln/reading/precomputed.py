"""Turns stored text embeddings and latents into what a model takes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

TEXT = ("text_embedding", "text_embedding_mask")
PADDED = (*TEXT, "features", "feature_times", "features_mask")
"""The arrays whose length may differ within a batch, which pads them with zeros."""


def padded_embedding(rows: Tensor, masks: Tensor, chosen: int) -> tuple[Tensor, Tensor]:
    """Returns one stored caption's zero-padded (length, width) rows, and its mask."""
    if len(masks) == 1 and len(rows) == masks.shape[1]:  # the padding's rows are stored too
        return rows, masks[0].long()
    mask, first = masks[chosen].bool(), int(masks[:chosen].count_nonzero())
    embedding = rows.new_zeros(len(mask), rows.shape[1])
    embedding[mask] = rows[first : first + int(mask.count_nonzero())]
    return embedding, mask.long()


def drawn_latents(stored: Tensor, rng: Generator | None) -> Tensor:
    """Draws (C,T,H,W) latents from the stored mean and deviation; without `rng`, the mean."""
    if len(stored) == 1 or rng is None:
        return stored[0]
    noise = torch.from_numpy(rng.standard_normal(stored.shape[1:], np.float32))
    return noise.mul_(stored[1]).add_(stored[0]).to(stored.dtype)


def stack_padded(tensors: Sequence[Tensor]) -> Tensor:
    """Stacks tensors of unlike shapes, padding the end of each axis with zeros."""
    shape = np.max([tensor.shape for tensor in tensors], axis=0).tolist()
    stacked = tensors[0].new_zeros(len(tensors), *shape)
    for row, tensor in zip(stacked, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return stacked
