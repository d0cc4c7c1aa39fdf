"""huggingface/finetrainers, which reads NAME.txt beside NAME.mp4 from each `data_root`."""

import json
import shlex
from posixpath import dirname

from clipkiln.exports.clips.format import Format, Index
from clipkiln.exports.clips.layout import same_aspects_apart
from clipkiln.exports.clips.needs import Needs


def _template(index: Index) -> None:
    datasets = []
    for folder, clips in index.by(lambda clip: dirname(clip.path)).items():
        shapes = sorted({clip.shape for clip in clips})
        kind = "video" if shapes[0][0] > 1 else "image"
        buckets = shapes if kind == "video" else [shape[1:] for shape in shapes]
        datasets.append(
            {
                "data_root": f"{index.root}/{folder}",
                "dataset_type": kind,
                f"{kind}_resolution_buckets": buckets,
            }
        )
    path = index.add("training.json", json.dumps({"datasets": datasets}, indent=1))
    index.usage += ["# Pass this to train.py:", f"--dataset_config {shlex.quote(path)}"]
    if len(datasets) > 1:
        index.notes.append(
            "finetrainers draws equally often from each dataset in training.json, whatever its "
            "size. Choose one with --where if that is not wanted."
        )


FORMAT = Format(
    "finetrainers",
    _template,
    Needs(frame_stride=4, stride=16),
    size_folders=same_aspects_apart,
    paired={},
)
