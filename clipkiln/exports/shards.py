"""Lays a version out as numbered shards, with the indexes that other readers look for."""

import contextlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from clipkiln import files
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.export import card as export_card
from clipkiln.store import tars
from clipkiln.store.index import Shard, Version
from clipkiln.store.outcomes import Place
from clipkiln.store.storage import Storage
from clipkiln.store.tables import read_rows


@dataclass(frozen=True)
class Exported:
    folder: str
    version: int
    splits: dict[str, int]
    """Samples by the splits' exported names."""
    shards: dict[str, int]
    """How many were linked and copied."""


def export(storage: Storage, version: Version, folder: str, copy: bool) -> Exported:
    """Every sample is checked on the way, and `folder` appears whole or not at all."""
    names = _split_names(version.splits)
    listed: dict[str, dict[str, Shard]] = {name: {} for name in names.values()}
    members: dict[str, Any] = {}
    shards = {"linked": 0, "copied": 0}
    with _new_folder(folder) as aside:
        for shard, places in zip(version.shardlist, _places(storage, version), strict=True):
            split = names[shard.split]
            path = aside / f"{split}-{len(listed[split]):06}.tar"
            listed[split][path.name] = shard
            linked = not copy and _link(storage, shard, path)
            shards["linked" if linked else "copied"] += 1
            with open(os.devnull if linked else path, "wb") as file:
                for data in tars.read_samples(storage, places):
                    export_card.note_members(members, tars.unpack_sample(data))
                    file.write(data)
                file.write(tars.END_OF_TAR)
            offsets = [*(place.offset for place in places), places[-1].offset + places[-1].size]
            np.array(offsets, "<u8").tofile(f"{path}.idx")
        splits = {names[split]: count for split, count in version.splits.items()}
        (aside / "README.md").write_text(export_card.card(version, splits, members), "utf-8")
        _write_indexes(aside, version, listed)
    return Exported(files.absolute(folder), version.version, splits, shards)


def _split_names(splits: Iterable[str]) -> dict[str, str]:
    """Distinct names that are safe in file names, and that Hugging Face accepts."""
    names: dict[str, str] = {}
    taken = {"all"}  # which it keeps for the union of the splits
    for split in sorted(splits, key=lambda name: not name.isidentifier()):
        name = re.sub(r"\W", "_", split).lstrip("_") or "split"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names[split] = name
    return names


@contextlib.contextmanager
def _new_folder(folder: str) -> Iterator[Path]:
    if files.is_url(folder):
        raise UsageError(
            f"{files.redact(folder)} is a URL. Export to a folder on this machine, and upload that."
        )
    target = Path(files.absolute(folder)).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ClipkilnError(f"{target} exists and is not an empty folder. Name a new one.")
    # A folder that exists is filled, not replaced: it may be a mount, or the user's shell's.
    existed = target.exists()
    aside = (target if existed else target.parent) / f".{target.name}.{uuid.uuid4().hex}.partial"
    aside.mkdir(parents=True)
    try:
        yield aside
        if existed:
            for path in list(aside.iterdir()):
                path.rename(target / path.name)
        else:
            aside.rename(target)
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def _places(storage: Storage, version: Version) -> Iterator[list[Place]]:
    rows = read_rows(storage, version.folder, "samples", ["offset", "size", "checksum"])
    for shard in version.shardlist:
        yield [Place(shard.url, **row) for row in itertools.islice(rows, shard.nsamples)]


def _link(storage: Storage, shard: Shard, path: Path) -> bool:
    """False for another disk, object storage, or a shard that is missing or of a wrong size."""
    source = storage.url(shard.url)
    try:
        if files.is_url(source) or os.path.getsize(source) != shard.filesize:
            return False
        os.link(os.path.realpath(source), path)
    except OSError:
        return False
    return True


def _write_indexes(folder: Path, version: Version, listed: dict[str, dict[str, Shard]]) -> None:
    counts = {name: shard.nsamples for split in listed.values() for name, shard in split.items()}
    # Energon reads its .yaml files with a YAML parser, to which JSON is the same.
    documents: dict[str, Any] = {
        ".nv-meta/.info.json": {"shard_counts": counts},
        ".nv-meta/split.yaml": {"split_parts": {k: list(v) for k, v in listed.items()}},
        ".nv-meta/dataset.yaml": {"__module__": "megatron.energon", "__class__": "CrudeWebdataset"},
    }
    for split, shards in listed.items():
        documents[f"{split}.wids.json"] = {
            "__kind__": version.kind,
            "wids_version": version.wids_version,
            "name": f"{version.name}-{split}",
            "shardlist": [
                {"url": name, "nsamples": shard.nsamples, "filesize": shard.filesize}
                for name, shard in shards.items()
            ],
        }
    (folder / ".nv-meta").mkdir()
    for name, document in documents.items():
        text = json.dumps(document, indent=1, ensure_ascii=False)
        (folder / name).write_text(f"{text}\n", "utf-8")
