"""Applies the crops and resizes that a dataset leaves to its reader.

With `frames=copy` or `transform_on_read`, the shards hold whole pictures. No other program knows
of the steps, so an export carries them out.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from av import VideoFrame

from clipkiln.exports import encoding, media
from clipkiln.geometry import Geometry, Size
from clipkiln.manifests.paired import PREFIX, is_mask
from clipkiln.masks import Masks
from clipkiln.masks.resample import apply_geometry, resample
from clipkiln.transforms import TRANSFORMS, Compose
from clipkiln.transforms.named import TorchvisionTransform, torchvision_name
from clipkiln.util.hashing import fingerprint
from clipkiln.util.specs import Spec, create


def plan(specs: Sequence[Spec], key: str, size: Size) -> Geometry:
    """Plans the steps up to the last fixed one. Random steps after it are left to the trainer."""
    rng = np.random.default_rng(int(fingerprint(key), 16))
    geometry = fixed = Geometry(size)
    for spec in specs:
        before = geometry, rng.bit_generator.state
        geometry = _after(spec, geometry, rng)
        if geometry != before[0] and rng.bit_generator.state == before[1]:
            fixed = geometry
    return fixed


def _after(spec: Spec, geometry: Geometry, rng: np.random.Generator) -> Geometry:
    name = torchvision_name(spec)
    if name is None:
        return Compose([create(spec, TRANSFORMS, "transform")]).plan(geometry, rng)
    if name not in ("Resize", "CenterCrop"):
        return geometry
    rows, columns = TorchvisionTransform(spec).size_after(geometry.size)
    if name == "Resize":
        return geometry.resize(rows, columns, "pillow_bilinear")
    height, width = geometry.size
    rows, columns = min(rows, height), min(columns, width)
    return geometry.crop(round((height - rows) / 2), round((width - columns) / 2), rows, columns)


def apply(members: Mapping[str, bytes], geometry: Geometry) -> dict[str, bytes]:
    """Returns a sample's members with `geometry` applied to its frames, paired media and masks."""
    meta = json.loads(members["json"])
    frames, changed = encoding.frames_of(members, meta), {}
    if "mp4" in members:
        changed["mp4"] = encoding.mp4(frames, meta, geometry)
    else:
        first = next(name for name in members if name == "frames.npy" or name[0].isdigit())
        changed |= encoding.pictures(first.rpartition(".")[2], frames, meta, geometry)
    for name, data in members.items():
        if name.startswith(PREFIX):
            changed[name] = _paired(name, data, meta, geometry)
    if stored := members.get("masks.json"):
        masks = json.loads(apply_geometry(Masks.from_json(stored), geometry).to_json())
        changed["masks.json"] = json.dumps(json.loads(stored) | masks).encode()
    if meta["size"] == meta["source_size"]:
        meta |= {"original_size": geometry.original_size, "crop_top_left": geometry.crop_top_left}
    return {**members, **changed, "json": json.dumps(meta | {"size": geometry.size}).encode()}


def _paired(name: str, data: bytes, meta: dict[str, Any], geometry: Geometry) -> bytes:
    is_video = name.endswith(".mp4")
    if not is_video:
        meta = meta | {"frame_indices": meta["frame_indices"][:1]}
        data = media.paired("png", data, meta)
    frames = encoding.frames_of({"mp4" if is_video else "000.png": data}, meta)
    if is_mask(name):
        frames, geometry = _unblended(frames, geometry), Geometry(geometry.size)
    if not is_video:
        return encoding.pictures("png", frames, meta, geometry)["000.png"]
    return (encoding.exact_mp4 if is_mask(name) else encoding.mp4)(frames, meta, geometry)


def _unblended(frames: Iterator[VideoFrame], geometry: Geometry) -> Iterator[VideoFrame]:
    for frame in frames:
        pixels = resample(frame.to_ndarray(format="rgb24").transpose(2, 0, 1), geometry)
        yield VideoFrame.from_ndarray(np.ascontiguousarray(pixels.transpose(1, 2, 0)), "rgb24")
