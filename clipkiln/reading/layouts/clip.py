"""The plain layout, which the others build on: a (T,C,H,W) video beside the other members."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from clipkiln.geometry import Geometry, ResizeStep
from clipkiln.manifests.paired import is_mask
from clipkiln.reading import companions
from clipkiln.reading.drawn import drawn_geometry, source_fps
from clipkiln.reading.layouts.batch import MovableBatch
from clipkiln.reading.layouts.ranges import Range, has_normalize, tried_range
from clipkiln.reading.members import decode_frames, decode_member, holds_frames
from clipkiln.reading.precomputed import PADDED, TEXT, drawn_latents, padded_embedding, stack_padded
from clipkiln.reading.spec import ReadSpec, latent_timeline
from clipkiln.reading.variants import members_of_caption
from clipkiln.sampling import Sampler
from clipkiln.sampling.spans import own_segments
from clipkiln.transforms.base import HasKernel
from clipkiln.util.hashing import fingerprint
from clipkiln.video.timeline import Timeline

if TYPE_CHECKING:
    from clipkiln.transforms.augmenting import Augmentation

Sample = dict[str, Any]
_LISTS = ("segments", "segment_labels", "labels")
"""The tensors whose length differs between samples. A batch pads them with -1."""


class ClipLayout:
    pads = False
    """Whether `collate` takes clips of unlike shapes."""
    evaluates = False
    """Whether the samples are held out, and so get their first caption."""

    def __init__(
        self, spec: ReadSpec, normalize: bool, transform: Callable[[Any], Any] | None
    ) -> None:
        self.spec, self.normalizes = spec, normalize
        self._sampler, self._transform = spec.sampler(), spec.steps()
        self._mean, self._std = (torch.tensor(one).view(3, 1, 1) for one in spec.normalization())
        self.augmentation = None
        self._float_range: Range | None = None
        # Importing torchvision takes seconds. It is done only if needed, and before workers fork.
        if spec.transform or transform is not None:
            from clipkiln.transforms import augmenting, pixels

            self._apply_geometry = pixels.apply_geometry
            later = spec.later_steps() + ([] if transform is None else [transform])
            self.augmentation = augmenting.Augmentation(later) if later else None
            self._float_range = "normalized" if any(map(has_normalize, later)) else None

    def sample(self, row: int, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        sample = self.fields(key, members, rng)
        if any(map(holds_frames, members)):
            self.add_video(sample, members, self._draw_frames(sample["meta"], rng), rng)
            self.finish_video(sample, rng)
        else:
            companions.add_sound(sample, [], None)
        self.add_precomputed(sample, rng, self._draw_latent_frames(sample, rng))
        return sample

    def add_precomputed(self, sample: Sample, rng: Generator, window: list[int] | None) -> None:
        """Pads the text embedding, and draws these latent frames, or all of them."""
        if TEXT[1] in sample:
            rows, masks = (sample[name] for name in TEXT)
            number = self._embedding_number(sample["meta"], len(masks), rng)
            sample.update(zip(TEXT, padded_embedding(rows, masks, number), strict=True))
        if "feature_times" in sample:
            sample["features_mask"] = torch.ones(len(sample["features"]), dtype=torch.bool)
        if "latents" in sample:
            sample["latents"] = self.draw_latents(sample["latents"], window, rng)

    def _embedding_number(self, meta: Sample, count: int, rng: Generator) -> int:
        """Chooses among imported embeddings: the drawn caption's, if there is one for each."""
        if count == 1 or self.evaluates:
            return 0
        if len(meta.get("captions", ())) == count:
            return int(meta["captions"].index(meta["caption"]))
        return int(rng.integers(count))

    def draw_latents(self, stored: Tensor, frames: list[int] | None, rng: Generator) -> Tensor:
        chosen = stored if frames is None else stored[:, :, frames]
        return drawn_latents(chosen, rng if self.spec.latents == "sample" else None)

    def fields(self, key: str, members: Mapping[str, bytes], rng: Generator) -> Sample:
        """Decodes every member but the frames, and draws a caption if there are several."""
        _, meta = decode_member("json", members["json"])
        if len(captions := meta.get("captions", ())) > 1:
            number = 0 if self.evaluates else int(rng.integers(len(captions)))
            meta["caption"], members = captions[number], members_of_caption(members, number)
        if meta.get("frame_indices") and "fps" in meta:
            meta["source_fps"] = source_fps(meta)
        sample: Sample = {"key": key, "meta": meta, "caption": meta["caption"]}
        sample.update(
            decode_member(suffix, data)
            for suffix, data in members.items()
            if suffix != "json" and not holds_frames(suffix)
        )
        if "label" in sample and "labels" not in sample:
            ids = [label for label in meta.get("labels", ()) if label >= 0] or [sample["label"]]
            sample["labels"] = torch.from_numpy(np.array(ids, np.int64))
        return sample | _segment_tensors(meta)

    def _draw_frames(self, meta: Sample, rng: Generator) -> list[int]:
        if self._sampler is None:
            return list(range(len(meta["pts_seconds"])))
        return _draw(self._sampler, companions.stored_timeline(meta), rng)

    def _draw_latent_frames(self, sample: Sample, rng: Generator) -> list[int] | None:
        if self._sampler is None or "latents" not in sample:
            return None
        return _draw(self._sampler, latent_timeline(sample["latents"].shape[2]), rng)

    def add_video(
        self, sample: Sample, members: Mapping[str, bytes], positions: Sequence[int], rng: Generator
    ) -> Geometry:
        """Decodes these stored frames, runs the planned transforms, and updates `meta`."""
        meta = sample["meta"]
        frames = decode_frames(members, positions, meta["size"])
        geometry = self._transform.plan(Geometry((frames.shape[1], frames.shape[2])), rng)
        sample["video"] = self._pixels(torch.from_numpy(frames).permute(0, 3, 1, 2), geometry)
        companions.add_sound(sample, positions, self._sampler)
        for name, media in companions.take_paired(sample, positions).items():
            sample[name] = (companions.unblended if is_mask(name) else self._pixels)(
                media, geometry
            )
        if self._sampler is not None and "segments" in meta:
            times = [meta["pts_seconds"][one] - meta["pts_seconds"][0] for one in positions]
            meta["segments"] = own_segments(meta["segments"], times, meta["fps"])
            sample |= _segment_tensors(meta)
        for name in ("frame_indices", "pts_seconds"):
            meta[name] = [meta[name][position] for position in positions]
        if geometry.conditioning or (geometry.steps and meta["size"] == meta["source_size"]):
            meta["original_size"] = list(geometry.original_size)
            meta["crop_top_left"] = list(geometry.crop_top_left)
        meta["size"] = list(geometry.size)
        meta |= drawn_geometry(geometry)
        for name in ("original_size", "crop_top_left"):
            sample[name] = torch.tensor(meta[name])
        return geometry

    def _pixels(self, video: Tensor, geometry: Geometry) -> Tensor:
        # As published: Pillow's kernels work on uint8, and torch's on floats.
        kernels = [step.kernel for step in geometry.steps if isinstance(step, ResizeStep)]
        torch_resizes = any(not kernel.startswith("pillow") for kernel in kernels)
        if self.normalizes and torch_resizes and self.augmentation is None:
            video = video if video.is_floating_point() else video / 255
        return self._apply_geometry(video, geometry) if geometry.steps else video

    def finish_video(self, sample: Sample, rng: Generator) -> None:
        """Runs torchvision's transforms and the user's own, and normalizes unless they have."""
        if self.augmentation is not None:
            changed = self.augmented(sample, self.augmentation, rng)
            if self.normalizes and changed["video"].is_floating_point():
                self._float_range = self._float_range or tried_range(self._trial, sample)
            sample |= changed
            sample["meta"]["size"] = list(sample["video"].shape[2:])
        for name in companions.picture_names(sample) if self.normalizes else ():
            video = sample[name].expand(-1, 3, -1, -1)  # a greyscale one gets its channels back
            given = self._float_range if video.is_floating_point() else None
            if given == "normalized":
                sample[name] = video.contiguous()
            else:
                sample[name] = self.normalize(video / 255 if given == "0 to 255" else video)

    def _trial(self, sample: Sample) -> Tensor:
        assert self.augmentation is not None
        video: Tensor = self.augmented(sample, self.augmentation, np.random.default_rng(0))["video"]
        return video

    def augmented(self, sample: Sample, augmentation: "Augmentation", rng: Generator) -> Sample:
        paired = companions.paired_names(sample)
        media = {name: sample[name] for name in ("video", *paired)}
        return augmentation(media, int(rng.integers(2**62)), list(filter(is_mask, paired)))

    def normalize(self, video: Tensor) -> Tensor:
        """Maps (...,3,H,W) pixels, uint8 or from 0 to 1, to the model's range."""
        mean, std = self._mean.to(video.device), self._std.to(video.device)
        scale = 255 if video.dtype == torch.uint8 else 1
        result = torch.empty(video.shape, dtype=torch.float32, device=video.device).copy_(video)
        return result.mul_(1 / (scale * std)).sub_(mean / std)

    def normalize_video(self, video: Tensor) -> Tensor:
        """Normalizes the `video` of a finished sample or batch, wherever its channels are."""
        return self.normalize(torch.unflatten(video, -3, (-1, 3))).flatten(-4, -3)

    def can_normalize_late(self) -> bool:
        """Whether normalizing a uint8 batch gives the same values as normalizing each sample."""
        steps: Sequence[object] = self._transform.transforms
        kernels = [step.mode for step in steps if isinstance(step, HasKernel)]
        exact = all(kernel.startswith("pillow") for kernel in kernels)
        plain = self.spec.layout in ("clip", "tsn") and self.augmentation is None
        return self.normalizes and plain and exact

    def mark_padding(self, batch: Any, padding: Tensor) -> Any:
        batch["padding"] = padding
        return batch

    def batch_kind(self, sample: Sample) -> Hashable:
        """Returns a value that is equal for two samples if they can share a batch."""
        spec = self.spec
        settings = fingerprint(spec.normalization(), spec.options, self.normalizes)
        return settings, frozenset(sample), frozenset(self.stacked_shapes(sample).items())

    def stacked_shapes(self, sample: Sample) -> dict[str, Hashable]:
        """Returns the dtype of each tensor, with as much of its shape as `collate` does not pad."""
        padded = (*PADDED, *_LISTS, *companions.paired_names(sample))
        return {
            name: (one.dtype, one.shape[1:] if name in padded else one.shape)
            for name, one in sample.items()
            if isinstance(one, Tensor)
        } | companions.sound_format(sample)

    def collate(self, samples: Sequence[Sample]) -> Any:
        own = companions.stacked(samples)
        rest = (name for name in samples[0] if name not in own)
        return MovableBatch(
            {name: _stack(name, [one[name] for one in samples]) for name in rest} | own
        )


def _segment_tensors(meta: Sample) -> Sample:
    if "segments" not in meta:
        return {}
    spans = [(one["start"], one["end"]) for one in meta["segments"]]
    classes = [one["class"] for one in meta["segments"]]
    return {
        "segments": torch.tensor(spans, dtype=torch.float64).view(-1, 2),
        "segment_labels": torch.tensor(classes, dtype=torch.int64),
    }


def _draw(sampler: Sampler, timeline: Timeline, rng: Generator) -> list[int]:
    clips = list(sampler.sample(timeline, rng))
    chosen: list[int] = clips[rng.integers(len(clips))].tolist()
    return chosen


def _stack(name: str, values: list[Any]) -> Any:
    if name in PADDED:
        return stack_padded(values)
    if name in _LISTS:
        return pad_sequence(values, batch_first=True, padding_value=-1)
    if isinstance(values[0], int):
        return torch.tensor(values)
    if not isinstance(values[0], Tensor):
        return values
    if len(shapes := {tuple(value.shape) for value in values}) > 1:
        raise ValueError(
            f"A batch cannot hold {name} in the shapes {sorted(shapes)}. Use clipkiln.Loader, "
            "which batches like with like, or end the transforms at one size."
        )
    return torch.stack(values)
