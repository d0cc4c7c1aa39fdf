"""Decodes a sample's members. Nothing in them is ever run or unpickled."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import av
import numpy as np
import simplejpeg
import torch
from numpy.typing import NDArray
from PIL import Image

from clipkiln.models.floats import BFLOAT16
from clipkiln.video.cutting import as_rgb, is_cut
from clipkiln.video.packets import damaged
from clipkiln.video.pyav import SKIPPING_CODECS

_FRAME = re.compile(r"\d+\.(jpg|png)")


def holds_frames(suffix: str) -> bool:
    return suffix in ("mp4", "frames.npy") or _FRAME.fullmatch(suffix) is not None


def decode_frames(
    members: Mapping[str, bytes], positions: Sequence[int], size: Sequence[int]
) -> NDArray[np.uint8]:
    """Decodes only the stored frames at these positions, to (T, H, W, 3) RGB."""
    if "frames.npy" in members:
        stored: NDArray[np.uint8] = np.load(io.BytesIO(members["frames.npy"]), allow_pickle=False)
        return stored[list(positions)]
    frames = np.empty((len(positions), *size, 3), np.uint8)
    if "mp4" in members:
        _decode_mp4(members["mp4"], positions, frames)
        return frames
    images = sorted(suffix for suffix in members if _FRAME.fullmatch(suffix))
    for frame, position in zip(frames, positions, strict=True):
        data = members[images[position]]
        if images[position].endswith("jpg"):
            simplejpeg.decode_jpeg(data, buffer=frame, strict=False)
        else:
            frame[:] = np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))
    return frames


def _decode_mp4(data: bytes, positions: Sequence[int], frames: NDArray[np.uint8]) -> None:
    slots: dict[int, list[int]] = {}
    for slot, position in enumerate(positions):
        slots.setdefault(position, []).append(slot)
    options = {"codec_whitelist": "none"}  # no trial decoding on opening
    with av.open(io.BytesIO(data), "r", "mp4", container_options=options) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        codec.thread_count = 1
        packets = [packet for packet in container.demux(stream) if packet.size]
        times = sorted(packet.pts or 0 for packet in packets if not packet.is_discard)
        wanted = {times[position]: where for position, where in slots.items()}
        needed = [number for number, packet in enumerate(packets) if packet.pts in wanted]
        # In an open GOP, a frame shown before its key frame leans on the previous group.
        keys = (n for n in range(needed[0] + 1) if packets[n].is_keyframe)
        first = max((n for n in keys if (packets[n].pts or 0) <= times[min(slots)]), default=0)
        skipping = codec.codec.canonical_name in SKIPPING_CODECS
        converter = av.video.reformatter.VideoReformatter()
        for packet in [*packets[first : needed[-1] + 1], None]:
            unwanted = skipping and packet and packet.pts not in wanted
            codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
            for frame in codec.decode(packet):
                if frame.is_corrupt:
                    raise damaged("a picture decodes with errors")
                if frame.pts in wanted:
                    frames[wanted.pop(frame.pts)] = (
                        as_rgb(frame, (frames.shape[1], frames.shape[2]))
                        if is_cut(data)
                        else converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                    )
    if wanted:
        raise damaged("a frame that its index lists cannot be decoded")


def decode_member(suffix: str, data: bytes) -> tuple[str, Any]:
    """Returns the key that a tar member gets in a sample, and its decoded value."""
    name, _, kind = suffix.rpartition(".")
    if suffix == "txt":
        return "caption", data.decode()
    if suffix == "cls":
        return "label", int(data)
    if kind == "npy":
        array = np.load(io.BytesIO(data), allow_pickle=False)
        if array.dtype == BFLOAT16:
            return name, torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return name, torch.from_numpy(array)
    if kind == "json":
        return name or "meta", json.loads(data)
    return (name, data.decode()) if kind == "txt" else (suffix, data)
