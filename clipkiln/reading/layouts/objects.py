"""SAM 2's layout: frames with a mask for each chosen object."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from clipkiln.masks import EvaluationSampler, Masks, Selection, TrainingSampler, apply_geometry
from clipkiln.reading.layouts import vos
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.sampling import Objects
from clipkiln.util.specs import create


class VosLayout(ClipLayout):
    def __init__(self, spec: ReadSpec, normalize: bool, table: SampleTable) -> None:
        super().__init__(spec, normalize)
        sampling = spec.options["sampling"]
        trains = sampling.get("name") == "objects"
        self._training = create(sampling, {"objects": Objects}, "sampling") if trains else None
        # Ids are positions among the sorted names. Stored, they would all change with each refresh.
        self._video_ids = table.ranks("source")

    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self.fields(key, members)
        stored: list[int] = sample["masks"]["frame_numbers"]
        masks = Masks.from_json(members["masks.json"])
        selection = self._select(masks, stored, rng)
        position = {number: index for index, number in enumerate(stored)}
        geometry = self.add_video(sample, members, [position[n] for n in selection.frames], rng)
        masks = apply_geometry(masks.select(*selection), geometry)
        identity = int(self._video_ids[row]), tuple(sample["meta"]["source_size"])
        dense = vos.datapoint(*identity, sample["video"], masks, selection)
        sparse = not self.spec.options["always_target"]
        return sample | {
            "video_id": identity[0],
            "frame_numbers": list(selection.frames),
            "object_ids": list(selection.object_ids),
            "masks": torch.stack([torch.stack([o.mask for o in f.objects]) for f in dense.frames]),  # type: ignore[misc]
            "datapoint": vos.datapoint(*identity, sample["video"], masks, selection, False)
            if sparse
            else dense,
        }

    def _select(self, masks: Masks, stored: list[int], rng: Generator) -> Selection:
        training = self._training
        if training is None:
            late = self.spec.options["late_objects"] or not masks.visible(masks.usable[0])
            frames = tuple(number for number in stored if number in masks.frames)
            return Selection(frames, EvaluationSampler(late).sample(masks).object_ids)
        length = min(training.num_frames, len(masks.usable))
        sampler = TrainingSampler(length, training.max_num_objects, training.reverse_time_prob)
        frames, objects = sampler.sample(masks, rng)
        steps = np.arange(training.num_frames)
        steps = steps % length if training.short == "loop" else np.minimum(steps, length - 1)
        return Selection(tuple(frames[step] for step in steps), objects)

    def mark_padding(self, batch: Any, padding: torch.Tensor) -> Any:
        batch.padded_videos.copy_(padding)
        return batch

    def collate(self, samples: Sequence[Sample]) -> Any:
        batch = vos.collate([one["datapoint"] for one in samples], self.spec.options["dict_key"])
        batch.key = tuple(one["key"] for one in samples)
        return batch
