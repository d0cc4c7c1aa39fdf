"""Lightricks/LTX-2's trainer, and Lightricks/LTX-Video-Trainer."""

import json
import shlex

from clipkiln.exports.clips.format import Format, PairedInput, TrainerIndex
from clipkiln.exports.clips.layout import same_aspects_apart
from clipkiln.exports.clips.needs import Needs


def _template(index: TrainerIndex) -> None:
    script = index.model and index.model.trainers["ltx"].script
    if not script:
        index.usage += [
            "# In LTX-2's trainer, with your --model-path and --text-encoder-path.",
            "# In LTX-Video-Trainer, the script is scripts/preprocess_dataset.py.",
        ]
    for group, clips in index.by(lambda clip: clip.group).items():
        rows = [
            {"media_path": clip.path, "caption": clip.caption, **index.paired_files(clip)}
            for clip in clips
        ]
        name = f"dataset-{group}.json" if group else "dataset.json"
        path = index.add(name, json.dumps(rows, indent=1))
        shapes = sorted({clip.shape for clip in clips})
        buckets = ";".join(f"{width}x{height}x{frames}" for frames, height, width in shapes)
        command = ["python", f"scripts/{script or 'process_dataset.py'}", path]
        index.usage.append(shlex.join([*command, "--resolution-buckets", buckets]))
    if "reference_video" in index.paired:
        index.usage.append("# LTX-Video-Trainer also needs --reference-column reference_video.")
    if len({clip.shape for clip in index.clips}) > 1:
        index.notes.append(
            "The clips have several shapes. LTX-2 then needs a batch size of 1, and "
            "LTX-Video-Trainer's script takes only one shape: choose it with --where."
        )


FORMAT = Format(
    "LTX's trainer",
    _template,
    Needs(frame_stride=8, stride=32),
    size_folders=same_aspects_apart,
    paired={
        "reference_video": PairedInput(("reference", "control"), "same"),
        "video_mask": PairedInput(("mask",)),
    },
)
