"""open-mmlab/mmaction2: videos with labels for recognition, or pooled features for localization."""

import io
import json
import re
import shlex
from typing import Any

import numpy as np

from clipkiln.exports.clips.features import annotations, duration_seconds, features
from clipkiln.exports.clips.format import ExportedClip, Format, TrainerIndex
from clipkiln.exports.clips.layout import Files, UnpackedSample, splits_together
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.exports.names import split_names


def _files(sample: UnpackedSample) -> Files:
    if sample.config["frames"]:
        return {"videos/*.mp4": sample.video()}
    rows, table = features(sample), io.BytesIO()
    if sample.config["features"]["length"] is None:
        raise Unsuitable("needs pooled features. Build with features.length=100.")
    header = ",".join(f"f{column}" for column in range(rows.shape[1]))
    np.savetxt(table, rows, "%.9g", ",", header=header, comments="")
    return {"features/*.csv": table.getvalue()}


def _details(sample: UnpackedSample) -> dict[str, Any]:
    if not sample.config["frames"]:
        # Only the ratio of the two counts is used: the share of the video that features cover.
        counts = ("duration_frame", "feature_frame")
        extra = sample.meta["extra"]
        return {
            "annotations": annotations(sample),
            "duration_second": duration_seconds(sample),
            **{name: extra[name] if extra.keys() >= set(counts) else 1 for name in counts},
        }
    if "labels" not in sample.meta and sample.meta["split"] == "train":
        raise Unsuitable("needs labels, and this dataset has none. Build with columns.label=NAME.")
    return {"labels": sample.meta.get("labels", [])}


def _template(index: TrainerIndex) -> None:
    splits = index.by(lambda clip: clip.row.split)
    has_videos = bool(index.version.config["frames"])
    labels = [clip.details.get("labels", []) for clip in index.clips]
    classes = max([*index.version.classes.values(), *(max(ids, default=0) for ids in labels)]) + 1
    options = [f"model.cls_head.num_classes={classes}"] if has_videos else []
    for split, name in split_names(splits).items():
        if has_videos:
            path = index.add(f"{name}.txt", "".join(map(_line, splits[split])))
        else:
            entries = {clip.name: clip.details for clip in splits[split]}
            path = index.add(f"{name}.json", json.dumps(entries, indent=1))
        loader = "test" if name.lower().startswith("test") else "val"
        is_trained = split == index.trained_split and split.lower().startswith("train")
        dataset = f"{'train' if is_trained else loader}_dataloader.dataset"
        prefix = f"{index.root}/{'videos' if has_videos else 'features'}"
        options += [f"{dataset}.ann_file={path}", f"{dataset}.data_prefix.video={prefix}"]
        if max(map(len, labels)) > 1:
            options += [f"{dataset}.multi_class=True", f"{dataset}.num_classes={classes}"]
    kind = "VideoDataset" if has_videos else "ActivityNetDataset"
    if re.search(r"""[ ,'"()\[\]]""", index.root):  # --cfg-options would drop or split at these
        index.usage.append(f"# Add these lines to a config whose dataset_type is {kind}:")
        index.usage += map(_assignment, options)
    else:
        index.usage += [
            f"# Pass this to tools/train.py, with a config whose dataset_type is {kind}:",
            shlex.join(["--cfg-options", *options]),
        ]


def _assignment(option: str) -> str:
    """Turns `a.b=value` into a line of Python for a config that defines `a` or inherits it."""
    key, _, value = option.partition("=")
    top, *inner = key.split(".")
    value = json.dumps(value, ensure_ascii=False) if value.startswith("/") else value
    parents = "".join(f".setdefault({name!r}, {{}})" for name in inner[:-1])
    return f"globals().setdefault({top!r}, {{}}){parents}[{inner[-1]!r}] = {value}"


def _line(clip: ExportedClip) -> str:
    return " ".join([f"{clip.name}.mp4", *map(str, clip.details["labels"])]) + "\n"


FORMAT = Format(
    "MMAction2",
    _template,
    needs=None,
    files=_files,
    details=_details,
    split_folders=splits_together,
    keeps_ids=lambda config: not config["frames"],
    paired={},
    captioned=False,
)
