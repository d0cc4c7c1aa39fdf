"""Paddle's Kinetics layout: (segments, 3 x length, H, W), in (array, label) pairs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from clipkiln.reading.layouts.batch import MovableBatch
from clipkiln.reading.layouts.clip import ClipLayout, Sample


@dataclass
class TsnBatch:
    """A batch that is Paddle's sequence of (array, label) pairs, and also has them stacked."""

    key: list[str]
    video: Tensor
    label: Any
    """A tensor of class ids; in inference, a list of video ids or paths."""
    meta: list[Sample]
    padding: Tensor
    """(B,) bool: the samples that are repeats, there to give every rank a batch."""
    audio: Tensor | None = None
    audio_length: Tensor | None = None
    has_audio: Tensor | None = None
    labels: Tensor | None = None
    """(B,N): all of each sample's class ids, padded with -1."""

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, index: int | str) -> Any:
        if isinstance(index, str):
            return vars(self)[index]
        label = self.label[index]
        return self.video[index], label.item() if isinstance(label, Tensor) else label

    def __iter__(self) -> Iterator[tuple[Tensor, Any]]:
        return (self[index] for index in range(len(self)))

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "TsnBatch":
        """Returns the batch with its tensors on `device`."""
        return TsnBatch(**MovableBatch(vars(self)).to(device, non_blocking))

    def pin_memory(self) -> "TsnBatch":
        return replace(self, video=self.video.pin_memory())


class TsnLayout(ClipLayout):
    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = super().sample(row, key, members, rng)
        video, meta = sample["video"], sample["meta"]
        length = self.spec.options["segment_length"]
        sample["video"] = video.reshape(-1, 3 * length, *video.shape[2:])
        label = sample.get("label", -1)
        if self.spec.options["mode"] == "infer":
            label = meta.get("video_id", meta["source"] if label < 0 else label)
        sample["label"] = label
        return sample

    def mark_padding(self, batch: Any, padding: Tensor) -> Any:
        return replace(batch, padding=padding)

    def collate(self, samples: Sequence[Sample]) -> Any:
        names = samples[0].keys() & set(TsnBatch.__dataclass_fields__) - {"label"}
        batch = super().collate([{name: one[name] for name in names} for one in samples])
        labels = [one["label"] for one in samples]
        numbers = all(isinstance(label, int) for label in labels)
        label = torch.tensor(labels) if numbers else labels
        batch.setdefault("padding", torch.zeros(len(labels), dtype=torch.bool))
        return TsnBatch(**batch, label=label)
