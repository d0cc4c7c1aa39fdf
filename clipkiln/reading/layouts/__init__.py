"""The layouts by name, and what differs between their batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from clipkiln.reading.layouts.clip import ClipLayout
from clipkiln.reading.layouts.open_sora_plan import OpenSoraPlanLayout
from clipkiln.reading.layouts.tsn import TsnLayout
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage


def make_layout(
    spec: ReadSpec, normalize: bool, storage: Storage, version: Version, table: SampleTable
) -> ClipLayout:
    if spec.layout == "open_sora_plan":
        stills = SampleTable(storage, version, [spec.options["stills_split"]])
        return OpenSoraPlanLayout(spec, normalize, storage, stills)
    if spec.layout == "vos":
        from clipkiln.reading.layouts.objects import VosLayout  # tensordict is slow to import

        return VosLayout(spec, normalize, table)
    return (TsnLayout if spec.layout == "tsn" else ClipLayout)(spec, normalize)


def mark_padding(batch: Any, padding: Sequence[bool]) -> Any:
    marks = torch.tensor(padding, dtype=torch.bool, device="cpu")
    if isinstance(batch, dict):
        return batch | {"padding": marks}
    (batch.padded_videos if hasattr(batch, "padded_videos") else batch.padding).copy_(marks)
    return batch


def normalized(layout: ClipLayout, video: Tensor) -> Tensor:
    """`layout.normalize` for a sample's or a batch's video, wherever its channels are."""
    if isinstance(layout, OpenSoraPlanLayout):
        return layout.normalize(video.transpose(-4, -3)).transpose(-4, -3).contiguous()
    return layout.normalize(torch.unflatten(video, -3, (-1, 3))).flatten(-4, -3)


def can_normalize_late(layout: ClipLayout) -> bool:
    """Whether normalizing a uint8 batch's `video` gives what normalizing each sample does.

    It does not where padding follows, nor where one of torch's kernels resizes floats.
    """
    kernels = [getattr(step, "mode", "pillow") for step in layout.spec.steps().transforms]
    exact = all(kernel.startswith("pillow") for kernel in kernels)
    return layout.normalizes and layout.spec.layout in ("clip", "tsn") and exact
