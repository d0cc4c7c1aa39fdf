"""bghira/SimpleTuner. A data backend has one resolution and length, so each shape has its own."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from posixpath import dirname
from typing import Any

from clipkiln.exports.clips.format import ExportedClip, Format, TrainerIndex
from clipkiln.exports.clips.layout import (
    Files,
    UnpackedSample,
    captions_of,
    each_shape_and_rate_apart,
)
from clipkiln.exports.clips.needs import Needs


def _has_variants(config: Mapping[str, Any]) -> bool:
    return bool(config.get("text", {}).get("variants")) or config.get("captions") == "variants"


def _files(sample: UnpackedSample) -> Files:
    """With variants, each line of a text file is a caption, and the trainer draws one."""
    if _has_variants(sample.config):
        lines = "\n".join(" ".join(caption.split()) for caption in captions_of(sample))
        sample = replace(sample, members=sample.members | {"txt": lines.encode()})
    return each_shape_and_rate_apart(sample)


def _template(index: TrainerIndex) -> None:
    folders = index.by(lambda clip: dirname(clip.path))
    backends = [_backend(index, folder, clips[0]) for folder, clips in folders.items()]
    text = {"id": "text-embeds", "type": "local", "dataset_type": "text_embeds", "default": True}
    backends.append(text | {"cache_dir": f"{index.root}/cache/text"})
    path = index.add("multidatabackend.json", json.dumps(backends, indent=1))
    options = [f"--data_backend_config={path}", f"--aspect_bucket_alignment={index.needs.stride}"]
    if len(rates := {clip.rate for clip in index.clips if clip.shape[0] > 1}) == 1:
        options.append(f"--framerate={round(rates.pop())}")
    index.usage += ["# Pass these to the trainer, or set them in config.json:", shlex.join(options)]


def _backend(index: TrainerIndex, folder: str, clip: ExportedClip) -> dict[str, Any]:
    frames, height, width = clip.shape
    name = folder.replace("/", "-")
    backend: dict[str, Any] = {
        "id": name,
        "type": "local",
        "dataset_type": "video" if frames > 1 else "image",
        "instance_data_dir": f"{index.root}/{folder}",
        "cache_dir_vae": f"{index.root}/cache/vae/{name}",
        "caption_strategy": "textfile",
        "disable_multiline_split": not _has_variants(index.version.config),
        "resolution_type": "pixel",
        "resolution": min(height, width),
        "minimum_image_size": 0,
        "crop": False,
    }
    # It finds the longer side from the aspect, rounded to two places unless it is listed.
    aspect = round(width / height, 2)
    longer = height * aspect if width >= height else width / max(aspect, 0.01)
    if abs(int(longer) - max(height, width)) >= index.needs.stride / 2:
        backend |= {"crop": True, "crop_style": "center", "crop_aspect": "closest"}
        backend["crop_aspect_buckets"] = [width / height]
    if frames > 1:
        backend["video"] = dict.fromkeys(("num_frames", "min_frames", "max_frames"), frames)
    if frames > 1 and index.has_sound:
        sound = index.version.config["audio"]
        backend["audio"] = {
            "auto_split": True,
            "sample_rate": sound["rate"],
            "channels": sound["channels"],
        }
    return backend


FORMAT = Format(
    "SimpleTuner",
    _template,
    Needs(frame_stride=4, stride=16),
    files=_files,
    paired={},
)
