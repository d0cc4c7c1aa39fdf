"""SAM 2's layout: frames with a mask for each chosen object."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.random import Generator

from clipkiln.masks import EvaluationSampler, Masks, Selection, TrainingSampler, apply_geometry
from clipkiln.reading.layouts import vos
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.places import SamplePlaces
from clipkiln.reading.spec import ReadSpec
from clipkiln.sampling import Objects
from clipkiln.util.specs import create

if TYPE_CHECKING:
    from clipkiln.transforms.augmenting import Augmentation

_ATTEMPTS = 4


class VosLayout(ClipLayout):
    def __init__(
        self,
        spec: ReadSpec,
        normalize: bool,
        transform: Callable[[Any], Any] | None,
        table: SamplePlaces,
    ) -> None:
        super().__init__(spec, normalize, transform)
        sampling = spec.options["sampling"]
        trains = sampling.get("name") == "objects"
        self._training = create(sampling, {"objects": Objects}, "sampling") if trains else None
        # Ids are positions among the sorted names. Stored, they would all change with each refresh.
        self._video_ids = table.ranks("source")

    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self.fields(key, members, rng)
        stored: list[int] = sample["masks"]["frame_numbers"]
        masks = Masks.from_json(members["masks.json"])
        selection = self._select(masks, stored, rng)
        position = {number: index for index, number in enumerate(stored)}
        geometry = self.add_video(sample, members, [position[n] for n in selection.frames], rng)
        masks = apply_geometry(masks.select(*selection), geometry)
        identity = int(self._video_ids[row]), tuple(sample["meta"]["source_size"])
        always = self.spec.options["always_target"]
        dense = vos.datapoint(*identity, sample["video"], masks, selection)
        sample |= {
            "video_id": identity[0],
            "frame_numbers": list(selection.frames),
            "object_ids": list(selection.object_ids),
            "masks": torch.stack([torch.stack([o.mask for o in f.objects]) for f in dense.frames]),  # type: ignore[misc]
            "datapoint": dense
            if always
            else vos.datapoint(*identity, sample["video"], masks, selection, False),
        }
        self.finish_video(sample, rng)
        return sample | {"datapoint": _datapoint(sample)}

    def augmented(self, sample: Sample, augmentation: "Augmentation", rng: Generator) -> Sample:
        """Training draws again if an object has left the first frame, where it is prompted."""
        media = {name: sample[name] for name in ("video", "masks")}
        for _ in range(_ATTEMPTS if self._training else 1):
            copies = {name: one.clone() for name, one in media.items()}
            changed = augmentation(copies, int(rng.integers(2**62)))
            if _visible_at_first(changed).equal(_visible_at_first(media)):
                break
        return changed

    def stacked_shapes(self, sample: Sample) -> dict[str, Hashable]:
        return super().stacked_shapes({"video": sample["video"]})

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
        batch = vos.collate_vos(list(map(_datapoint, samples)), self.spec.options["dict_key"])
        batch.key = tuple(one["key"] for one in samples)
        return batch


def _visible_at_first(media: Sample) -> torch.Tensor:
    return torch.any(media["masks"][0].flatten(1), dim=1)


def _datapoint(sample: Sample) -> vos.VosDatapoint:
    """Rebuilds a sample's datapoint from its `video` and `masks`, which may have been changed."""
    before, numbers = sample["datapoint"], sample["frame_numbers"]
    if not len(sample["video"]) == len(sample["masks"]) == len(numbers):
        raise ValueError(
            f"The sample {sample['key']} has {len(sample['video'])} frames, masks for "
            f"{len(sample['masks'])} and {len(numbers)} frame_numbers. Change all three alike."
        )
    listed = {(one.frame_index, one.object_id) for frame in before.frames for one in frame.objects}
    frames = []
    for number, image, masks in zip(numbers, sample["video"], sample["masks"], strict=True):
        objects = [
            vos.VosObject(key, number, mask)
            for key, mask in zip(sample["object_ids"], masks, strict=True)
            if (number, key) in listed or mask.any()
        ]
        frames.append(vos.VosFrame(image, objects, number))
    return vos.VosDatapoint(sample["video_id"], before.size, frames)
