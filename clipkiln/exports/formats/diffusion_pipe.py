"""tdrussell/diffusion-pipe. It trains a folder at every listed area, so each size has its own."""

import json
from posixpath import basename, dirname

from clipkiln.exports.clips.format import Format, PairedInput, TrainerIndex, toml_table
from clipkiln.exports.clips.layout import captions_of, each_size_apart
from clipkiln.exports.clips.needs import Needs


def _template(index: TrainerIndex) -> None:
    # The trainer reads the first `resolutions` even though every directory has its own.
    config = toml_table(
        "# Each size is one bucket.", {"resolutions": [512], "enable_ar_bucket": True}
    )
    for folder, clips in index.by(lambda clip: dirname(clip.path)).items():
        _, height, width = clips[0].shape
        directory = {
            "path": f"{index.root}/{folder}",
            "resolutions": [[width, height]],
            "ar_buckets": [[width, height]],
            "frame_buckets": sorted({clip.shape[0] for clip in clips}),
        }
        directory |= {name: f"{index.root}/{top}/{folder}" for name, top in index.paired.items()}
        captions = {basename(c.path): c.details.get("captions", [c.caption]) for c in clips}
        if any(len(each) > 1 for each in captions.values()):  # it then ignores the text files
            index.add(f"{folder}/captions.json", json.dumps(captions, indent=1))
        config += toml_table("[[directory]]", directory)
    path = index.add("dataset.toml", config)
    index.usage += toml_table("# In the training config:", {"dataset": path}).split("\n")[:2]


FORMAT = Format(
    "diffusion-pipe",
    _template,
    Needs(frame_stride=4, stride=16),
    size_folders=each_size_apart,
    details=lambda sample: {"captions": captions_of(sample)},
    paired={
        "control_path": PairedInput(("control", "reference"), "same"),
        "mask_path": PairedInput(("mask",), "picture"),
    },
)
