"""An export's dataset card, whose header tells Hugging Face `datasets` each member's type.

Left alone, `datasets` infers types from five samples, and fails on the first that differs.
"""

import io
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from clipkiln.exports import provenance
from clipkiln.exports.selection import Selection
from clipkiln.store.footage import Footage
from clipkiln.store.index import Version
from clipkiln.store.tables import read_footage

_TYPES: dict[str, Any] = {
    "json": "json",  # free-form, so that a manifest's columns may be null, absent or mixed
    "txt": "string",
    "cls": "int64",
    "jpg": "image",
    "png": "image",
    "mp4": {"video": {"decode": False}},  # decoding would need torchcodec
}


def note_members(known: dict[str, Any], members: Mapping[str, bytes]) -> None:
    """Adds the types of a sample's members to `known`, in the notation of the card's header."""
    for suffix in members.keys() - known.keys():
        kind = suffix.rpartition(".")[2]
        if kind != "npy":
            known[suffix] = {"dtype": _TYPES.get(kind, "binary")}
            continue
        array = np.load(io.BytesIO(members[suffix]), allow_pickle=False)
        if array.dtype.names:
            known[suffix] = None  # bfloat16, which `datasets` cannot hold
            continue
        nested: Any = "string" if array.dtype.kind == "U" else array.dtype.name
        for _ in range(array.ndim):
            nested = {"list": nested}
        known[suffix] = nested if array.ndim else {"dtype": nested}


def card(selection: Selection, splits: Mapping[str, int], members: Mapping[str, Any]) -> str:
    """Writes the card. It names none of the builder's paths or URLs, as cards get published."""
    version, public = selection.version, selection.redactor.value
    read = {key: value for key, value in version.read.items() if value}
    if selection.geometries:
        del read["transform"]  # the export has applied it
    features = [{"name": name, **members[name]} for name in sorted(members) if members[name]]
    features += [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]
    data_files = [{"split": split, "path": f"{split}-*.tar"} for split in splits]
    header = {
        "tags": ["video", "webdataset"],
        "configs": [{"config_name": "default", "data_files": data_files}],
        "dataset_info": {"features": features},
    }
    shown = sorted({_family(suffix) for suffix in members})
    samples = sum(splits.values())
    rows = "\n".join(f"| {split} | {n:,} | `{split}-*.tar` |" for split, n in splits.items())
    return f"""\
---
{_yaml(header)}---

# Video dataset ({version.name})

{samples:,} samples in WebDataset shards, built with clipkiln's `{version.name}` recipe.
This is version {version.version}, with the digest `{version.digest}`.

| Split | Samples | Shards |
|---|---|---|
{rows}

A sample's members are {", ".join(f"`{name}`" for name in shown)}.
Its `json` holds its source, frame numbers and times, and the manifest's other columns as `extra`.

{provenance.sections(*_facts(selection))}
## What clipkiln's reader adds

The shards hold pixels from 0 to 255, before these steps.

```yaml
{_yaml(public(read))}```
"""


def trainer_card(selection: Selection) -> str:
    """Writes the card for a trainer's folder, which needs no header."""
    return provenance.data_card(*_facts(selection))


def _facts(selection: Selection) -> tuple[Version, Footage, Counter[str], int]:
    version, rows = selection.version, selection.rows
    footage = read_footage(selection.storage, version.folder)
    return version, footage, Counter(row.source for row in rows), len(rows)


def _family(suffix: str) -> str:
    """Turns `012.jpg` into `NNN.jpg`, so that a clip's frames are listed once."""
    number, _, kind = suffix.partition(".")
    return f"{'N' * len(number)}.{kind}" if number.isdigit() else suffix


def _yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
