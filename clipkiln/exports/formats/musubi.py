"""kohya-ss/musubi-tuner. It scales a dataset to one area, so each size is a dataset of its own."""

import shlex
from functools import partial
from posixpath import dirname
from typing import Any

from clipkiln.exports.clips.format import Format, PairedInput, TrainerIndex, toml_table
from clipkiln.exports.clips.layout import captioned_media, each_size_apart
from clipkiln.exports.clips.needs import Needs


def _template(index: TrainerIndex) -> None:
    config = toml_table("[general]", {"caption_extension": ".txt", "batch_size": 1})
    for folder, clips in index.by(lambda clip: dirname(clip.path)).items():
        frames, height, width = max(clip.shape for clip in clips)
        dataset: dict[str, Any] = {
            "video_directory" if frames > 1 else "image_directory": f"{index.root}/{folder}",
            "cache_directory": f"{index.root}/cache/{folder.replace('/', '-')}",
            "resolution": [width, height],
        }
        if frames > 1:
            dataset |= {"frame_extraction": "full", "max_frames": frames}
        dataset |= {name: f"{index.root}/{top}/{folder}" for name, top in index.paired.items()}
        config += toml_table("[[datasets]]", dataset)
    index.usage += [
        "# Pass this to both caching scripts, then to the training script:",
        f"--dataset_config {shlex.quote(index.add('dataset.toml', config))}",
    ]


FORMAT = Format(
    "musubi-tuner",
    _template,
    Needs(frame_stride=4, stride=16, max_aspect=4),
    files=partial(captioned_media, takes_cuts=True),
    size_folders=each_size_apart,
    paired={"control_directory": PairedInput(("control", "reference"), "same")},
)
