"""Tells a split from the name of a file, a folder or a cell."""

import re

from clipkiln import files
from clipkiln.files import listing

TRAINING = frozenset({"train", "training"})
SPLITS = TRAINING | {"val", "valid", "validation", "dev", "eval", "test", "testing"}
_FILLERS = "set|split|list|data|dataset|videos?|clips|images|frames|rawframes|px?"
_WORD = re.compile(rf"(?:train|val|test)(?=(?:{_FILLERS})(?![a-z]))|[^\W\d_]+")


def spelled(split: str | None) -> str | None:
    return split.lower() if split and split.lower() in SPLITS else split


def _parts(name: str) -> tuple[str | None, list[str]]:
    """Returns the only split that a name mentions, and the name's other telling words."""
    words = [word for word in _WORD.findall(name.lower()) if not re.fullmatch(_FILLERS, word)]
    found = SPLITS.intersection(words)
    return min(found) if len(found) == 1 else None, [word for word in words if word not in SPLITS]


def of_folder(name: str) -> str | None:
    """Reads `val` and `val_256` as splits, but not `test_tube`, which may be a class."""
    split, others = _parts(name)
    return None if others else split


def of_file(name: str) -> str | None:
    """Reads the held-out split in `k400_val.csv`, `testlist01.txt` or `test-0003.tar`."""
    split = None if re.match("(?i)(valid|dev)[-_ ][a-z]{3}", name) else _parts(name)[0]
    return None if split in TRAINING else split


def of_input(path: str, is_listing: bool) -> str | None:
    """Returns the held-out split that an input's own name gives, or that of a folder above it.

    `is_listing` is whether it is a table or an archive. The name of a folder above, or one with
    other words in it, counts if its training twin lies beside it. What is called `train` gives
    none, so that `split.shares` can still hold a part of it out.
    """
    name = files.name(path)
    split = of_file(name) if is_listing or "_val" in name.lower() else of_folder(name)
    for place in (path, files.parent(path), files.parent(files.parent(path))):
        own, others = _parts(files.name(place))
        twins = map(_parts, listing.subfolders(files.parent(place)) if own and not split else ())
        if any(twin in TRAINING and rest == others for twin, rest in twins):
            split = own
    return None if split in TRAINING else split
