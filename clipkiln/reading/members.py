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

from clipkiln.geometry import Geometry
from clipkiln.models.floats import BFLOAT16
from clipkiln.video.scaler import scale
from clipkiln.video.stored import is_cut, stored_frames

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
    converter, whole = av.video.reformatter.VideoReformatter(), Geometry(frames.shape[1:3])
    for position, frame in stored_frames(data, slots):
        if is_cut(data):  # the very values that frames=npy would have stored
            picture = scale(frame, (), whole, "rgb24")
        else:
            picture = converter.reformat(frame, format="rgb24", threads=1)
        frames[slots[position]] = picture.to_ndarray()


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
