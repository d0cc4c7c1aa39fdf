"""Names of files and folders that every trainer takes: no spaces, dots or slashes."""

import os
import re
from collections.abc import Iterable

from clipkiln import files

_MAX_BYTES = 100


def safe_name(text: str) -> str:
    short = text.encode()[:_MAX_BYTES].decode(errors="ignore")
    return re.sub(r"[^\w-]+", "_", short).lstrip("_-")


def source_name(source: str) -> str:
    return safe_name(os.path.splitext(files.name(source))[0]) or "clip"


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
