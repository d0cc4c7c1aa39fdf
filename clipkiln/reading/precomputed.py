"""Turns stored text embeddings and latents into what a model takes."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

TEXT = ("text_embedding", "text_embedding_mask")


def padded_embedding(rows: Tensor, masks: Tensor, rng: Generator) -> tuple[Tensor, Tensor]:
    """One of the stored captions as (length, width), zero where its int64 mask is."""
    chosen = int(rng.integers(len(masks))) if len(masks) > 1 else 0
    mask, first = masks[chosen].bool(), int(masks[:chosen].sum())
    embedding = rows.new_zeros(len(mask), rows.shape[1])
    embedding[mask] = rows[first : first + int(mask.sum())]
    return embedding, mask.long()


def drawn_latents(stored: Tensor, rng: Generator | None) -> Tensor:
    """(C,T,H,W), drawn from the stored mean and deviation. Without `rng`, the mean."""
    if len(stored) == 1 or rng is None:
        return stored[0]
    noise = torch.from_numpy(rng.standard_normal(stored.shape[1:], np.float32))
    return noise.mul_(stored[1]).add_(stored[0]).to(stored.dtype)


def stack_padded(tensors: Sequence[Tensor]) -> Tensor:
    """Stacked, with zeros at the end of each axis where one is shorter than another."""
    shape = np.max([tensor.shape for tensor in tensors], axis=0).tolist()
    stacked = tensors[0].new_zeros(len(tensors), *shape)
    for row, tensor in zip(stacked, tensors, strict=True):
        row[tuple(map(slice, tensor.shape))] = tensor
    return stacked
