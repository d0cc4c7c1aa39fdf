"""Reads what the trainers for temporal localization need from a sample: features and segments."""

import contextlib
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipkiln.exports.clips.layout import Sample
from clipkiln.exports.clips.needs import Unsuitable
from clipkiln.models.floats import BFLOAT16


def features(sample: Sample) -> NDArray[Any]:
    if "features.npy" not in sample.members:
        raise Unsuitable(
            "needs features, and this dataset has none. Build with recipe=activitynet, and "
            "features.streams or features.model."
        )
    stored: NDArray[Any] = np.load(io.BytesIO(sample.members["features.npy"]), allow_pickle=False)
    if stored.dtype == BFLOAT16:
        raise Unsuitable("cannot read bfloat16. Build with features.dtype=float32.")
    return stored


def annotations(sample: Sample) -> list[dict[str, Any]]:
    if "segments" not in sample.meta:
        raise Unsuitable(
            "needs annotated segments, and this dataset has none. Build from a manifest with "
            "`annotations`, such as ActivityNet's JSON."
        )
    return [
        {"segment": [one["start"], one["end"]], "label": one["label"], "label_id": one["class"]}
        for one in sample.meta["segments"]
    ]


def duration_seconds(sample: Sample) -> float:
    """Takes it from the clip's frames, or from the manifest if no video was opened."""
    meta = sample.meta
    if times := meta["pts_seconds"]:
        return float(times[-1] - times[0] + 1 / meta["fps"])
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if (duration := float(meta["extra"]["duration"])) > 0:
            return duration
    raise Unsuitable(
        f"needs each video's length, and the manifest gives none for {meta['source']}. Add "
        "`duration` in seconds to its entry."
    )
