"""The `webdataset` format: numbered shards, with the indexes that other readers look for."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from clipkiln import files
from clipkiln.exports import card
from clipkiln.exports.folder import Content, ExportFolder
from clipkiln.exports.names import split_names
from clipkiln.exports.request import Exported, ExportRequest
from clipkiln.exports.selection import SelectedSample
from clipkiln.store import tars
from clipkiln.store.index import Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint


def add_shards(
    storage: Storage,
    version: Version,
    request: ExportRequest,
    rows: Sequence[SelectedSample],
    folder: ExportFolder,
    result: Exported,
) -> None:
    """Adds a shard for each of the dataset's that holds any of `rows`, and checks every sample."""
    names = split_names(version.splits)
    listed: dict[str, list[dict[str, Any]]] = {}
    members: dict[str, Any] = {}
    result.shards = {"linked": 0, "copied": 0}
    for (split, url), group in itertools.groupby(rows, lambda row: (row.split, row.place.file)):
        places = [row.place for row in group]
        siblings = listed.setdefault(names[split], [])
        path = f"{names[split]}-{len(siblings):06}.tar"
        offsets = [0, *itertools.accumulate(place.size for place in places)]
        content = Content(offsets[-1] + len(tars.END_OF_TAR), fingerprint(places, request.copy))
        target = None if folder.keep({path: content}) else folder.reserve(path, content)
        if target:
            Path(target).unlink(missing_ok=True)  # left by a killed export, perhaps as a link
            linked = not request.copy and _link(storage.url(url), content.size, target)
            result.shards["linked" if linked else "copied"] += 1
            target = None if linked else target
        _copy_samples(storage, places, target or os.devnull, members)
        folder.add(f"{path}.idx", np.array(offsets, "<u8").tobytes())
        siblings.append({"url": path, "nsamples": len(places), "filesize": content.size})
    result.splits = dict(Counter(names[row.split] for row in rows))
    folder.add("README.md", card.card(version, result.splits, members).encode())
    for name, index in _indexes(version, listed).items():
        folder.add(name, f"{json.dumps(index, indent=1, ensure_ascii=False)}\n".encode())


def _link(source: str, size: int, target: str) -> bool:
    """Links a local shard of this size, and says whether it could. Another disk prevents it."""
    try:
        if files.is_url(source) or os.path.getsize(source) != size:
            return False
        os.link(os.path.realpath(source), target)
    except OSError:
        return False
    return True


def _copy_samples(
    storage: Storage, places: Sequence[Place], target: str, members: dict[str, Any]
) -> None:
    """Writes the samples as a tar, and notes the types of their members for the card."""
    with open(target, "wb") as file:
        for data in tars.read_samples(storage, places):
            card.note_members(members, tars.unpack_sample(data))
            file.write(data)
        file.write(tars.END_OF_TAR)


def _indexes(version: Version, listed: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    counts = {shard["url"]: shard["nsamples"] for shards in listed.values() for shard in shards}
    parts = {split: [shard["url"] for shard in shards] for split, shards in listed.items()}
    # Energon reads its .yaml files with a YAML parser, to which JSON is the same.
    indexes: dict[str, Any] = {
        ".nv-meta/.info.json": {"shard_counts": counts},
        ".nv-meta/split.yaml": {"split_parts": parts},
        ".nv-meta/dataset.yaml": {"__module__": "megatron.energon", "__class__": "CrudeWebdataset"},
    }
    for split, shards in listed.items():
        indexes[f"{split}.wids.json"] = {
            "__kind__": version.kind,
            "wids_version": version.wids_version,
            "name": f"{version.name}-{split}",
            "shardlist": shards,
        }
    return indexes
