"""Averages a model's scores over the clips and crops of each video."""

from typing import Any, NamedTuple

import torch
import torch.distributed
from torch import Tensor

from clipkiln.errors import UsageError


class AveragedScores(NamedTuple):
    """One row for each video, in the order of their keys."""

    sources: list[str]
    scores: Tensor
    labels: Tensor
    """Class ids; -1 for a video without one."""
    views: Tensor
    """How many views each video's scores are the mean of."""


class VideoScores:
    """Collects the scores of an evaluation pass. A video is one row of the manifest."""

    def __init__(self) -> None:
        self._views: dict[str, tuple[str, int, Any]] = {}

    def add(self, batch: Any, scores: Tensor) -> None:
        """Takes a row of `scores` for each sample. A repeat, as in padding, counts once."""
        if len(scores) != len(batch["key"]):
            raise UsageError(
                f"The batch has {len(batch['key'])} samples, but scores is {tuple(scores.shape)}. "
                "Give one row for each sample."
            )
        rows = scores.detach().float().cpu().numpy().copy()
        for key, meta, row in zip(batch["key"], batch["meta"], rows, strict=True):
            label = meta.get("labels", [-1])[0]
            label = meta.get("embedded_label", -1) if label < 0 else label
            self._views[key] = meta["source"], label, row

    def average(self) -> AveragedScores:
        """Gives each video's mean scores. Under torch.distributed, every rank must call it."""
        ranks = [self._views]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            ranks *= torch.distributed.get_world_size()
            torch.distributed.all_gather_object(ranks, self._views)
        views = {key: view for rank in ranks for key, view in rank.items()}
        if not views:
            raise UsageError("There are no scores to average. Call add(batch, scores) first.")
        videos: dict[str, list[tuple[str, int, Any]]] = {}
        for key in sorted(views):
            videos.setdefault(key.rpartition("_")[0], []).append(views[key])
        sources, labels, _ = zip(*(own[0] for own in videos.values()), strict=True)
        means = [torch.as_tensor(sum(row for *_, row in own) / len(own)) for own in videos.values()]
        counts = torch.tensor([len(own) for own in videos.values()])
        return AveragedScores(list(sources), torch.stack(means), torch.tensor(labels), counts)
