"""A user's own classes. Their source is fingerprinted, so never edit or reformat this file."""

import json
from dataclasses import dataclass

import numpy as np

from clipkiln.fields import PixelField, RecordField


@dataclass(frozen=True)
class Ending:
    num_frames: int

    def sample(self, timeline, rng):
        yield np.arange(len(timeline))[-self.num_frames :]


class TopHalf:
    def plan(self, geometry, rng):
        height, width = geometry.size
        return geometry.crop(0, 0, height // 2, width)


class Count(PixelField):
    def encode(self, plan, frames):
        return {"count.json": json.dumps(len(frames)).encode()}


class Words(RecordField):
    def encode(self, record):
        return {"words.json": json.dumps(record.caption.split()).encode()}


def colour_model():
    import torch

    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
