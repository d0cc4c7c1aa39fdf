"""Finds what trainers have cached about clips that an export no longer holds."""

import hashlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from clipkiln.exports.names import clip_name

# Files named after a clip. musubi-tuner and the LTX trainers train on whatever these hold.
_NAMED = (
    "cache/*/*.safetensors",
    ".precomputed/**/*.pt",
    "*/*/_latent_cache/*",  # ai-toolkit's
    "*/*/_t_e_cache/*",
)
_HASHED = "cache/vae/**/*.pt"  # SimpleTuner's, named after the SHA-256 of a clip's name
# What diffusion-pipe and SimpleTuner keep beside the clips, about all of them together.
_OF_A_FOLDER = ("cache", "aspect_ratio_bucket_*.json")


def stale_caches(root: Path, current: Collection[str], gone: Collection[str]) -> Iterator[Path]:
    """Yields the caches that hold a clip other than those among the `current` paths."""
    for top in (root, *root.glob("splits/*")):
        named = [file for pattern in _NAMED for file in top.glob(pattern)]
        hashed = list(top.glob(_HASHED))
        if not named and not hashed:
            continue
        prefix = "" if top == root else f"splits/{top.name}/"
        inside = (path.removeprefix(prefix) for path in current if path.startswith(prefix))
        names = {clip_name(path) for path in inside if not path.startswith("splits/")}
        digests = {hashlib.sha256(name.encode()).hexdigest() for name in names if name}
        yield from (file for file in named if (name := clip_name(file.name)) and name not in names)
        yield from (file for file in hashed if file.stem not in digests)
    for folder in {os.path.dirname(path) for path in gone if clip_name(path)}:
        if {"videos", "images"} & set(folder.split("/")):
            yield from (file for pattern in _OF_A_FOLDER for file in (root / folder).glob(pattern))
