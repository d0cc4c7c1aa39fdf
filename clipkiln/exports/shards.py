"""The `webdataset` format: numbered shards, with the indexes that other readers look for."""

import contextlib
import itertools
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from clipkiln import files
from clipkiln.exports import card
from clipkiln.exports.folder import LINKS, ExportFolder
from clipkiln.exports.inventory import Content
from clipkiln.exports.names import split_names
from clipkiln.exports.request import REVISION, Exported
from clipkiln.exports.selection import SelectedSample, Selection
from clipkiln.store import tars
from clipkiln.store.index import Version
from clipkiln.util.hashing import fingerprint


class _Layout(msgspec.Struct):
    """What the indexes and the card say of a shard. It is kept, so that no shard is read twice."""

    offsets: list[int]
    members: dict[str, Any]

    @property
    def size(self) -> int:
        return self.offsets[-1] + len(tars.END_OF_TAR)


def add_shards(selection: Selection, folder: ExportFolder, result: Exported) -> None:
    """Adds a shard for each of the dataset's that holds a selected row, and checks every sample."""
    names = split_names(selection.version.splits)
    journal = folder.state / "shards.json"
    known: dict[str, _Layout] = {}
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError, UnicodeError):
        known = msgspec.json.decode(journal.read_bytes(), type=dict[str, _Layout])
    layouts: dict[str, _Layout] = {}
    listed: dict[str, dict[str, dict[str, Any]]] = {}
    result.shards = {"linked": 0, "copied": 0}
    for (split, _), group in itertools.groupby(selection.rows, lambda r: (r.split, r.place.file)):
        rows, siblings = list(group), listed.setdefault(names[split], {})
        path = f"{names[split]}-{len(siblings):06}.tar"
        places = [row.place for row in rows]
        digest = fingerprint(REVISION, places, selection.request.copy, selection.treatment)
        layout, shard = known.get(digest), f"{folder.root}/{path}"
        if not layout or not folder.keep({path: Content(layout.size, digest)}):
            scratch = str(folder.state / "new/shard")
            layout, how = _make_shard(selection, rows, scratch)
            shard = shutil.move(scratch, folder.reserve(path, Content(layout.size, digest)))
            result.shards[how] += 1
        layouts[digest] = layout
        folder.add(f"{path}.idx", np.array(layout.offsets, "<u8").tobytes())
        alias = _add_alias(folder, path, Content(layout.size, digest), shard)
        siblings[path] = {"url": alias, "nsamples": len(rows), "filesize": layout.size}
    journal.write_bytes(msgspec.json.encode(layouts))
    result.splits = dict(Counter(names[row.split] for row in selection.rows))
    members = {name: kind for layout in layouts.values() for name, kind in layout.members.items()}
    folder.add("README.md", card.card(selection, result.splits, members).encode())
    for name, index in _indexes(selection.version, listed).items():
        folder.add(name, f"{json.dumps(index, indent=1, ensure_ascii=False)}\n".encode())


def _make_shard(
    selection: Selection, rows: Sequence[SelectedSample], target: str
) -> tuple[_Layout, str]:
    """Links the dataset's shard if it holds just these samples and none changes, or writes one."""

    def samples() -> Iterator[tuple[bytes, bool]]:
        for row, stored in zip(rows, selection.read(rows), strict=True):
            original = tars.unpack_sample(stored)
            members = selection.as_exported(row, original)
            card.note_members(types, members)
            is_same = members == original
            yield stored if is_same else b"".join(tars.sample_pieces(row.key, members)), is_same

    types: dict[str, Any] = {}
    with contextlib.suppress(FileNotFoundError):
        os.remove(target)  # left by a killed export, perhaps as a link
    layout = _Layout([0, *itertools.accumulate(row.place.size for row in rows)], types)
    source = selection.storage.url(rows[0].place.file)
    if not selection.request.copy and _link(source, layout.size, target):
        if all(is_same for _, is_same in samples()):
            return layout, "linked"
        os.remove(target)
    with open(target, "wb") as file:
        sizes = [file.write(data) for data, _ in samples()]
        file.write(tars.END_OF_TAR)
    return _Layout([0, *itertools.accumulate(sizes)], types), "copied"


def _add_alias(folder: ExportFolder, path: str, content: Content, shard: str) -> str:
    """Gives a shard a second name that follows its content, since wids caches shards by name."""
    alias = f"{LINKS}{path.removesuffix('.tar')}-{content.digest}"
    if not folder.keep({alias: content}):
        place = folder.reserve(alias, content)
        try:
            os.symlink(f"../{path}", place)
        except OSError:  # exFAT has no links
            shutil.copyfile(shard, place)
    return alias


def _link(source: str, size: int, target: str) -> bool:
    """Links a local shard of this size, and says whether it could. Another disk prevents it."""
    try:
        if files.is_url(source) or os.path.getsize(source) != size:
            return False
        os.link(os.path.realpath(source), target)
    except OSError:
        return False
    return True


def _indexes(version: Version, listed: dict[str, dict[str, dict[str, Any]]]) -> dict[str, Any]:
    counts = {path: it["nsamples"] for shards in listed.values() for path, it in shards.items()}
    parts = {split: list(shards) for split, shards in listed.items()}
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
            "shardlist": list(shards.values()),
        }
    return indexes
