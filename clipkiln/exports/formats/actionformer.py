"""happyharrycn/actionformer_release: unpooled features, and a database of their segments."""

import io
import json
import shlex
from statistics import mode
from typing import Any

import numpy as np
import yaml

from clipkiln.exports.clips.features import annotations, duration_seconds, features
from clipkiln.exports.clips.format import Format, TrainerIndex
from clipkiln.exports.clips.layout import Files, UnpackedSample, splits_together
from clipkiln.exports.clips.needs import Unsuitable


def _files(sample: UnpackedSample) -> Files:
    features(sample)
    if "feature_times.npy" not in sample.members:
        raise Unsuitable("needs features that are not pooled. Build with features.length=null.")
    return {"features/*.npy": sample.members["features.npy"]}


def _details(sample: UnpackedSample) -> dict[str, Any]:
    """Finds the rate and window that give the stored times.

    The trainer puts row i at (i * stride + window / 2) / fps seconds.
    """
    settings, duration = sample.config["features"], duration_seconds(sample)
    stride = settings["stride"] or settings["window"] or settings["every"]
    times = np.load(io.BytesIO(sample.members["feature_times.npy"])).tolist()
    if len(times) > 1:
        fps = stride * (len(times) - 1) / (times[-1] - times[0])
    else:
        fps = sample.meta.get("fps") or (settings["window"] or stride) / 2 / times[0]
    return {
        "video": {"fps": fps, "duration": duration, "annotations": annotations(sample)},
        "feat_stride": stride,
        "num_frames": round(2 * times[0] * fps),
        "input_dim": features(sample).shape[1],
    }


def _template(index: TrainerIndex) -> None:
    videos = {clip.name: clip.details["video"] for clip in index.clips}
    # The trainer counts the classes that occur, and no id may reach that count.
    ids = sorted({one["label_id"] for video in videos.values() for one in video["annotations"]})
    if ids != list(range(len(ids))):
        index.notes.append("Some classes have no segment, so the others are numbered anew.")
    for clip in index.clips:
        video = videos[clip.name]
        segments = [one | {"label_id": ids.index(one["label_id"])} for one in video["annotations"]]
        videos[clip.name] = video | {"subset": clip.row.split.lower(), "annotations": segments}
    splits = sorted({video["subset"] for video in videos.values()})
    training = [split for split in splits if split == _training_subset(index)]
    held_out = [split for split in splits if split not in training]
    config = {
        "dataset_name": "thumos",  # the reader that takes features as they are
        "train_split": training,
        "val_split": held_out[-1:] or training,
        "dataset": {
            "json_file": index.add("database.json", json.dumps({"database": videos}, indent=1)),
            "feat_folder": f"{index.root}/features",
            "file_prefix": None,
            "file_ext": ".npy",
            "num_classes": len(ids),
            **{
                key: mode(clip.details[key] for clip in index.clips)
                for key in ("input_dim", "feat_stride", "num_frames")
            },
        },
    }
    path = index.add("actionformer.yaml", yaml.safe_dump(config, sort_keys=False))
    index.usage += [
        "# The config leaves `model` and `opt` at the trainer's defaults.",
        f"python train.py {shlex.quote(path)}" if training else "# No video here is for training.",
    ]
    if any(one["subset"] in training and not one["annotations"] for one in videos.values()):
        index.notes.append("Some training clips have no segment, which stops ActionFormer.")


def _training_subset(index: TrainerIndex) -> str | None:
    """THUMOS has no train split. By its convention, Validation is trained on, and never Test."""
    splits = sorted(split.lower() for split in index.version.splits)
    named = [split for split in splits if split.startswith("train")]
    return next(iter(named or [s for s in splits if not s.startswith(("test", "eval"))]), None)


FORMAT = Format(
    "ActionFormer",
    _template,
    needs=None,
    files=_files,
    details=_details,
    split_folders=splits_together,
    keeps_ids=lambda _: True,
    paired={},
    captioned=False,
)
