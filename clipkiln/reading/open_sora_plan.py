"""Open-Sora-Plan's layout: (C,T,H,W) clips with stills, and padded batches with a latent mask."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from clipkiln.errors import ClipkilnError
from clipkiln.reading.clip import ClipLayout, Sample
from clipkiln.reading.spec import ReadSpec
from clipkiln.reading.table import SampleTable
from clipkiln.store import tars
from clipkiln.store.storage import Storage
from clipkiln.transforms import frame_spread

_TOKENS = ("input_ids", "attention_mask")


class OpenSoraPlanLayout(ClipLayout):
    pads = True

    def __init__(
        self, spec: ReadSpec, normalize: bool, storage: Storage, stills: SampleTable
    ) -> None:
        super().__init__(spec, normalize)
        self._storage, self._stills = storage, stills
        self._count: int = spec.options["use_image_num"]
        if 0 < len(stills) < self._count:
            raise ClipkilnError(
                f"use_image_num is {self._count}, but {storage} has only {len(stills)} images. "
                "Add images, or build with a lower use_image_num."
            )

    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self._clip(row, key, members, rng)
        video = sample["video"]
        if self._count and len(self._stills):
            first = row % (len(self._stills) // self._count) * self._count
            places = [self._stills.place(first + number) for number in range(self._count)]
            stored = tars.read_samples(self._storage, places)
            own = [
                self._clip(row, "", tars.unpack_sample(data), rng, still=True) for data in stored
            ]
            sample["images"] = [one["video"] for one in own]
        else:
            positions = frame_spread(0, video.shape[1], self._count)
            sample["images"] = [video[:, position : position + 1] for position in positions]
            own = [sample] * self._count
        for name in _TOKENS:
            if own and name in sample:
                sample[f"image_{name}"] = torch.cat([one[name] for one in own])
        return sample

    def _clip(
        self, row: int, key: str, members: Mapping[str, bytes], rng: Generator, still: bool = False
    ) -> Sample:
        if still:
            sample = self.fields(key, members)
            self.add_video(sample, members, [0], rng)
        else:
            sample = super().sample(row, key, members, rng)
        sample["video"] = sample["video"].transpose(0, 1)
        return sample | {name: sample[name][None] for name in _TOKENS if name in sample}

    def collate(self, samples: Sequence[Sample]) -> Any:
        options = self.spec.options
        across, along = options["ae_stride"], options["ae_stride_t"]
        clips = [clip for one in samples for clip in (one["video"], *one["images"])]
        size = options["size"] if isinstance(options["size"], list) else [options["size"]] * 2
        height, width = (
            _round_up(
                max(side, *(clip.shape[axis] for clip in clips)), across * options["patch_size"]
            )
            for axis, side in zip((2, 3), size, strict=True)
        )
        longest = max(clip.shape[1] for clip in clips)
        length = 1 + _round_up(longest - 1, along * options["patch_size_t"])
        latent_length = (length - 1) // along + 1
        pixels = clips[0].new_zeros(len(samples), 3, length + self._count, height, width)
        mask = torch.zeros(
            len(samples), latent_length + self._count, height // across, width // across
        )

        def place(row: int, clip: Tensor, frame: int, latent_frame: int) -> None:
            _, frames, rows, columns = clip.shape
            pixels[row, :, frame : frame + frames, :rows, :columns] = clip
            end = latent_frame + math.ceil((frames - 1) / along) + 1
            mask[
                row, latent_frame:end, : math.ceil(rows / across), : math.ceil(columns / across)
            ] = 1

        for row, sample in enumerate(samples):
            place(row, sample["video"], 0, 0)
            for number, image in enumerate(sample["images"]):
                place(row, image, length + number, latent_length + number)
        special = {"video", "images", *_TOKENS, *(f"image_{name}" for name in _TOKENS)}
        batch = super().collate(
            [{k: v for k, v in one.items() if k not in special} for one in samples]
        )
        for name in _TOKENS:
            if name in samples[0]:
                parts = [name, f"image_{name}"] if self._count else [name]
                tokens = torch.stack([torch.cat([one[part] for part in parts]) for one in samples])
                batch[name] = tokens if self._count else tokens[:, 0]
        return batch | {"video": pixels, "latent_mask": mask}


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
