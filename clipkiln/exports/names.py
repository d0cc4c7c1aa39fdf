"""Names of files and folders that every trainer takes: no spaces, dots or slashes."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from clipkiln import files

_MAX_BYTES = 100
_CLIP_NAME = re.compile(r"[^/]*-\d{5,}-[0-9a-f]{12}(?![0-9a-f])")
_EXTENSION = re.compile(r"\.([A-Za-z][A-Za-z0-9]{1,3}|3gp)$")


def safe_name(text: str) -> str:
    short = text.encode()[:_MAX_BYTES].decode(errors="ignore")
    return re.sub(r"[^\w-]+", "_", short).lstrip("_-")


def source_name(source: str) -> str:
    return safe_name(os.path.splitext(files.name(source))[0]) or "clip"


def clip_name(path: str) -> str | None:
    """Returns the name of the clip that a file is named after, if it is."""
    found = _CLIP_NAME.match(path, path.rfind("/") + 1)
    return found[0] if found else None


def video_ids(sources: Mapping[str, str]) -> dict[str, str]:
    """Maps each sample's key to its video's id, if it is the only sample that has this id."""
    ids = {key: _EXTENSION.sub("", files.name(source)) for key, source in sources.items()}
    counts = Counter(name.lower() for name in ids.values())
    return {
        key: name
        for key, name in ids.items()
        if counts[name.lower()] == 1 and name.isprintable() and 0 < len(name.encode()) < 250
    }


def training_split(splits: Collection[str]) -> str | None:
    """Returns the split that is trained on: the one named so, or the only one."""
    named = sorted((s for s in splits if s.lower().startswith("train")), key=len)
    return next(iter(named or (splits if len(splits) == 1 else ())), None)


def split_names(splits: Iterable[str]) -> dict[str, str]:
    """Gives each split a distinct name that is safe in file names and that Hugging Face accepts."""
    names: dict[str, str] = {}
    taken = {"all"}  # which it keeps for the union of the splits
    for split in sorted(splits, key=lambda name: not name.isidentifier()):
        name = re.sub(r"\W", "_", split).lstrip("_") or "split"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names[split] = name
    return names
