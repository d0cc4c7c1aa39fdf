"""Open-Sora-Plan's layout: (C,T,H,W) clips with stills, and padded batches with a latent mask."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from clipkiln.errors import ClipkilnError
from clipkiln.reading.layouts.clip import ClipLayout, Sample
from clipkiln.reading.members import decode_member, holds_frames
from clipkiln.reading.places import SamplePlaces
from clipkiln.reading.precomputed import TEXT, stack_padded
from clipkiln.reading.spec import ReadSpec
from clipkiln.store import tars
from clipkiln.store.storage import Storage
from clipkiln.transforms import frame_spread

_TEXT = ("input_ids", "attention_mask", *TEXT)
_CLIPS = {"video": "images", "latents": "image_latents"}
"""The sample's key for each kind of clip, and the key of its stills."""


class OpenSoraPlanLayout(ClipLayout):
    pads = True

    def __init__(
        self,
        spec: ReadSpec,
        normalize: bool,
        transform: Callable[[Any], Any] | None,
        storage: Storage,
        stills: SamplePlaces,
    ) -> None:
        super().__init__(spec, normalize, transform)
        self._storage, self._stills = storage, stills
        self._count: int = spec.options["use_image_num"]
        if 0 < len(stills) < self._count:
            raise ClipkilnError(
                f"use_image_num is {self._count}, but {storage} has only {len(stills)} images. "
                "Add images, or build with a lower use_image_num."
            )

    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self._arranged(super().sample(row, key, members, rng))
        if self._count and len(self._stills):
            first = row % (len(self._stills) // self._count) * self._count
            places = [self._stills.place(first + number) for number in range(self._count)]
            stored = tars.read_samples(self._storage, places)
            stills = [self._still(tars.unpack_sample(data), rng) for data in stored]
        else:
            stills = self._own_stills(sample, members, rng)
        for name, plural in _CLIPS.items():
            if name in sample:
                sample[plural] = [one[name] for one in stills]
        for name in _TEXT:
            if stills and name in sample:
                sample[f"image_{name}"] = stack_padded([one[name][0] for one in stills])
        return sample

    def _still(self, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self.fields("", members, rng)
        if any(map(holds_frames, members)):
            self.add_video(sample, members, [0], rng)
            self.finish_video(sample, rng)
        self.add_precomputed(sample, rng, [0])
        return self._arranged(sample)

    def _own_stills(
        self, sample: Sample, members: Mapping[str, bytes], rng: Generator
    ) -> list[Sample]:
        """Takes stills from the clip itself: evenly spread, or random with precomputed inputs."""
        stills = [dict(sample) for _ in range(self._count)]
        if "video" in sample:
            video = sample["video"]
            positions = frame_spread(0, video.shape[1], self._count)
            if TEXT[0] in sample:
                positions = rng.integers(video.shape[1], size=self._count).tolist()
            for still, position in zip(stills, positions, strict=True):
                still["video"] = video[:, position : position + 1]
        if stills and "latents" in sample:
            _, stored = decode_member("latents.npy", members["latents.npy"])
            for still in stills:
                frame = int(rng.integers(stored.shape[2]))
                still["latents"] = self.draw_latents(stored, [frame], rng)
        return stills

    def _arranged(self, sample: Sample) -> Sample:
        if "video" in sample:
            sample["video"] = sample["video"].transpose(0, 1)
        return sample | {name: sample[name][None] for name in _TEXT if name in sample}

    def stacked_shapes(self, sample: Sample) -> dict[str, Hashable]:
        return {"latents": len(sample.get("latents", ()))}

    def normalize_video(self, video: Tensor) -> Tensor:
        return self.normalize(video.transpose(-4, -3)).transpose(-4, -3).contiguous()

    def collate(self, samples: Sequence[Sample]) -> Any:
        special = {*_CLIPS, *_CLIPS.values(), *_TEXT, *(f"image_{name}" for name in _TEXT)}
        batch = super().collate(
            [{k: v for k, v in one.items() if k not in special} for one in samples]
        )
        for name in _TEXT:
            if name in samples[0]:
                rows = [(*one[name], *one.get(f"image_{name}", ())) for one in samples]
                text = stack_padded([stack_padded(row) for row in rows])
                batch[name] = text if self._count else text[:, 0]
        options = self.spec.options
        if "video" in samples[0]:
            size = options["size"] if isinstance(options["size"], list) else [options["size"]] * 2
            strides = options["ae_stride"], options["ae_stride_t"]
            batch["video"], batch["latent_mask"] = self._padded(samples, "video", size, *strides)
        if "latents" in samples[0]:
            batch["latents"], batch["latent_mask"] = self._padded(samples, "latents", [1, 1], 1, 1)
        return batch

    def _padded(
        self, samples: Sequence[Sample], name: str, size: list[int], across: int, along: int
    ) -> tuple[Tensor, Tensor]:
        """Pads clips and stills into one tensor, and masks them on a grid with these strides."""
        options, stills = self.spec.options, _CLIPS[name]
        clips = [clip for one in samples for clip in (one[name], *one[stills])]
        largest = map(max, size, *(clip.shape[2:] for clip in clips))
        height, width = (_round_up(side, across * options["patch_size"]) for side in largest)
        longest = max(clip.shape[1] for clip in clips)
        length = 1 + _round_up(longest - 1, along * options["patch_size_t"])
        latent_length = (length - 1) // along + 1
        count, channels = len(samples), len(clips[0])
        pixels = clips[0].new_zeros(count, channels, length + self._count, height, width)
        mask = torch.zeros(count, latent_length + self._count, height // across, width // across)

        def place(row: int, clip: Tensor, frame: int, latent_frame: int) -> None:
            _, frames, rows, columns = clip.shape
            pixels[row, :, frame : frame + frames, :rows, :columns] = clip
            end = latent_frame + math.ceil((frames - 1) / along) + 1
            bottom, right = math.ceil(rows / across), math.ceil(columns / across)
            mask[row, latent_frame:end, :bottom, :right] = 1

        for row, sample in enumerate(samples):
            place(row, sample[name], 0, 0)
            for number, image in enumerate(sample[stills]):
                place(row, image, length + number, latent_length + number)
        return pixels, mask


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
