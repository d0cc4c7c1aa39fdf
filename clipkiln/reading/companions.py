"""Gives a sample the sound and the paired media that go with the frames drawn from it."""

import io
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from clipkiln.audio import flac
from clipkiln.audio.cutting import clip_sound
from clipkiln.geometry import Geometry
from clipkiln.manifests.paired import is_mask, member_stem
from clipkiln.reading.members import decode_frames
from clipkiln.reading.precomputed import stack_padded
from clipkiln.sampling.base import Sampler
from clipkiln.sampling.pacing import playing_fps
from clipkiln.video.depth import decode_deep
from clipkiln.video.timeline import Timeline

Sample = dict[str, Any]


def stored_timeline(meta: Mapping[str, Any]) -> Timeline:
    times = np.array(meta["pts_seconds"], float)
    last = times[-1] - times[-2] if len(times) > 1 else 1 / meta["fps"]
    keyframes = np.ones(len(times), bool)
    return Timeline(
        times, times[-1] + last, keyframes, meta["size"], meta["fps"], still=len(times) == 1
    )


def add_sound(sample: Sample, positions: Sequence[int], sampler: Sampler | None) -> None:
    """Decodes the stored sound: all of it, or if `sampler` drew these frames, their stretch."""
    if (data := sample.pop(flac.MEMBER, None)) is None:
        return
    with flac.StoredSound(data) as stored:
        rate, channels = stored.rate, stored.channels
        if sampler is None:
            stored.fill(sound := np.zeros((stored.length, channels), np.int16), 0)
        else:
            timeline, frames = stored_timeline(sample["meta"]), np.array(positions)
            fps = playing_fps(sampler, timeline)
            sound, _ = clip_sound(
                lambda part, seconds: stored.fill(part, seconds - timeline.pts_seconds[0]),
                timeline, frames, fps or timeline.playing_rate(frames), rate, channels,
            )  # fmt: skip
    sample["audio"] = torch.from_numpy(sound.T.astype(np.float32, order="C")) / 2**15
    sample["audio_length"], sample["meta"]["audio_rate"] = len(sound), rate


def take_paired(sample: Sample, positions: Sequence[int]) -> dict[str, Tensor]:
    """Removes the paired members, and decodes them to (T,C,H,W) by column. A still has T = 1."""
    meta, media = sample["meta"], {}
    pixels: Any
    # Names that differ in case or punctuation share a stem, which goes to the plainest.
    for column in sorted(meta["extra"], key=lambda name: not member_stem(name).endswith(name)):
        if video := sample.pop(f"{member_stem(column)}.mp4", None):
            if (pixels := decode_deep(video, positions)) is None:
                pixels = decode_frames({"mp4": video}, positions, meta["size"])
        elif still := sample.pop(f"{member_stem(column)}.png", None):
            pixels = np.array(Image.open(io.BytesIO(still), formats=["PNG"]))[None]
        else:
            continue
        if pixels.ndim == 3:  # 16-bit grey: labels stay whole numbers, and depths go from 0 to 1
            levels = pixels.astype(np.int32) if is_mask(column) else pixels / np.float32(2**16 - 1)
            pixels = levels[..., None].repeat(3, axis=-1)
        media[column] = pixels
    if media:
        meta["paired"] = list(media)
    return {name: torch.from_numpy(one).permute(0, 3, 1, 2) for name, one in media.items()}


def unblended(mask: Tensor, geometry: Geometry) -> Tensor:
    from clipkiln.masks.resample import resample  # only masks pay for importing pycocotools

    return torch.from_numpy(resample(mask.numpy(), geometry))


def paired_names(sample: Mapping[str, Any]) -> list[str]:
    names: list[str] = sample.get("meta", {}).get("paired", [])
    return [name for name in names if name in sample]


def picture_names(sample: Mapping[str, Any]) -> list[str]:
    """Lists the entries that are treated as the video is: itself, and paired media but masks."""
    return ["video", *(name for name in paired_names(sample) if not is_mask(name))]


def sound_format(sample: Mapping[str, Any]) -> dict[str, Hashable]:
    """Returns what the sound of two samples must have in common to share a batch."""
    rate = sample.get("meta", {}).get("audio_rate")
    return {"audio": (rate, len(sample["audio"]))} if rate and "audio" in sample else {}


def _widened(clip: Tensor, name: str) -> Tensor:
    """Gives 8-bit paired media the type and the range that 16-bit media are read with."""
    if clip.dtype != torch.uint8:
        return clip
    return clip.int() if is_mask(name) else clip / 255


def stacked(samples: Sequence[Sample]) -> dict[str, Tensor]:
    """Stacks sound and paired media, padded with zeros. A still among videos is repeated."""
    columns = {name: [one[name] for one in samples] for name in paired_names(samples[0])}
    for name, media in columns.items():
        length = max(map(len, media))
        if len({clip.dtype for clip in media}) > 1:  # some rows have 8 bits, and some have 16
            media = [_widened(clip, name) for clip in media]
        columns[name] = [one.expand(length, -1, -1, -1) if len(one) == 1 else one for one in media]
    if sound_format(samples[0]):
        columns["audio"] = [one["audio"] for one in samples]
    return {name: stack_padded(values) for name, values in columns.items()}
