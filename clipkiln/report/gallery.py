"""Samples as the reader gives them to a model, drawn as small pictures."""

import base64
import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from clipkiln.masks.drawing import overlaid
from clipkiln.reading.dataset import Dataset
from clipkiln.store.index import Version
from clipkiln.store.storage import Storage
from clipkiln.util.wording import amount

_CARDS, _FRAMES, _SIDE = 24, 3, 224
_MOST_LABELS = 6
_HEAT = np.array([(22, 16, 58), (104, 32, 112), (200, 62, 78), (248, 148, 52), (252, 244, 186)])
_HEAT_MAPS = ("features", "text_embedding", "latents")


@dataclass(frozen=True)
class Card:
    source: str
    split: str
    caption: str
    labels: list[str]
    frames: list[str]
    """A few of the sample's frames, as data URLs."""
    details: list[str]
    heat_maps: dict[str, str]
    """Pictures of the sample's arrays as data URLs, by title."""


def cards(storage: Storage, version: Version) -> Iterator[Card]:
    """Yields cards for evenly spaced samples, shared among the splits by their sizes."""

    def of_split(split: str, size: int) -> Iterator[Card]:
        data = Dataset(storage.root, version.version, split, normalize=False, cache_gb=0)
        count = min(size, max(1, round(_CARDS * size / version.samples)))
        for number in range(count):
            yield _card(data[number * size // count], version.read["layout"])

    splits = sorted(version.splits.items(), key=lambda entry: -entry[1])
    return itertools.islice(itertools.chain(*itertools.starmap(of_split, splits)), _CARDS + 8)


def _card(sample: dict[str, Any], layout: str) -> Card:
    meta = sample["meta"]
    frames, details = [], []
    if "video" in sample:
        video = sample["video"]
        video = video.transpose(0, 1) if layout == "open_sora_plan" else video
        video = video.reshape(-1, 3, *video.shape[2:])  # TSN stacks a segment's frames
        masks = sample["masks"] if layout == "vos" else None
        for position in np.unique(np.linspace(0, len(video) - 1, _FRAMES).round().astype(int)):
            pixels = video[position].permute(1, 2, 0).numpy()
            if masks is not None:
                pixels = overlaid(pixels, enumerate(masks[position].numpy()))
            image = Image.fromarray(pixels)
            image.thumbnail((_SIDE, _SIDE))
            frames.append(data_url(image))
        details.append(f"{amount(len(video), 'frame')} at {video.shape[2]}×{video.shape[3]}")
        if len(video) > 1:
            details.append(f"{min(meta['pts_seconds']):.2f} to {max(meta['pts_seconds']):.2f} s")
        if masks is not None:
            details.append(amount(masks.shape[1], "object"))
    labels = [name for name in meta.get("label_names", []) if name]
    labels += [f"{s['label']} {s['start']:g}–{s['end']:g} s" for s in meta.get("segments", [])]
    heat_maps = {
        f"{name} {'×'.join(map(str, sample[name].shape))}": _heat_map(sample[name].float().numpy())
        for name in _HEAT_MAPS
        if isinstance(sample.get(name), Tensor) and sample[name].numel()
    }
    return Card(
        meta["source"], meta["split"], sample["caption"], labels[:_MOST_LABELS], frames, details,
        heat_maps,
    )  # fmt: skip


def _heat_map(values: NDArray[np.float32]) -> str:
    """Draws an array as a data URL, with its first axis across and the others down."""
    grid = np.nan_to_num(np.atleast_2d(values.reshape(len(values), -1).T), posinf=0, neginf=0)
    size = (min(grid.shape[1], 2 * _SIDE), min(grid.shape[0], _SIDE // 2))
    grid = np.asarray(
        Image.fromarray(np.ascontiguousarray(grid)).resize(size, Image.Resampling.BOX)
    )
    low, high = np.percentile(grid, (1, 99))
    level = (grid - low) / ((high - low) or 1) * (len(_HEAT) - 1)
    channels = [np.interp(level, np.arange(len(_HEAT)), channel) for channel in _HEAT.T]
    return data_url(Image.fromarray(np.stack(channels, axis=-1).astype(np.uint8)))


def data_url(image: Image.Image, kind: str = "jpeg", **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=82, subsampling=0, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
