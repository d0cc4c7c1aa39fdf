"""Each score's histogram with the clips at its two ends, so that a limit can be chosen by eye."""

import bisect
import contextlib
import functools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from clipkiln.errors import BadInput
from clipkiln.reading.members import decode_frames, holds_frames
from clipkiln.report.charts import Chart, coarse, histogram
from clipkiln.report.gallery import data_url
from clipkiln.store import tars
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage

_CLIPS_AT_AN_END, _MOST_SCORES = 4, 12
_FRAMES, _SIDE = 8, 160
_UNITS = {"brightness": "of 255", "motion": "of 255", "movement": "% a second"}


class Scored(NamedTuple):
    value: float
    key: str
    place: Place


@dataclass
class Distribution:
    """One score's values, and the samples with the lowest and the highest, in ascending order."""

    values: Counter[float] = field(default_factory=Counter)
    ends: list[Scored] = field(default_factory=list)

    def add(self, sample: Scored) -> None:
        self.values[coarse(round(sample.value, 3))] += 1
        bisect.insort(self.ends, sample)
        del self.ends[_CLIPS_AT_AN_END:-_CLIPS_AT_AN_END]


@dataclass(frozen=True)
class Example:
    source: str
    caption: str
    animation: str | None
    """A few of the stored frames as a data URL, if any are stored."""


@dataclass(frozen=True)
class Panel:
    chart: Chart
    lowest: list[tuple[float, Example]]
    highest: list[tuple[float, Example]]


def panels(storage: Storage, scores: dict[str, Distribution]) -> Iterator[Panel]:
    example = functools.cache(functools.partial(_example, storage))
    for name, scored in sorted(scores.items())[:_MOST_SCORES]:
        ends = [(coarse(one.value), example(one.place)) for one in scored.ends]
        half = (len(ends) + 1) // 2
        yield Panel(histogram(name, scored.values, _UNITS.get(name, "")), ends[:half], ends[half:])


def _example(storage: Storage, place: Place) -> Example:
    members = tars.unpack_sample(next(tars.read_samples(storage, [place])))
    meta, animation = json.loads(members["json"]), None
    if any(map(holds_frames, members)):
        with contextlib.suppress(BadInput):  # frames=copy keeps a source's damage
            animation = _animation(members, meta)
    return Example(meta["source"], meta["caption"], animation)


def _animation(members: dict[str, bytes], meta: dict[str, Any]) -> str:
    count = len(meta["frame_indices"])
    positions = np.linspace(0, count - 1, min(count, _FRAMES)).round().astype(int).tolist()
    frames = list(map(Image.fromarray, decode_frames(members, positions, meta["size"])))
    for frame in frames:
        frame.thumbnail((_SIDE, _SIDE))
    duration = min(500, round(1000 * count / len(frames) / meta["fps"]))  # milliseconds
    return data_url(frames[0], "webp", save_all=True, append_images=frames[1:], duration=duration)
