"""Finds what trainers have cached about clips that an export no longer holds."""

import re
import shlex
from pathlib import Path

from clipkiln.exports.folder import ExportFolder
from clipkiln.util.wording import amount

# musubi-tuner's and the LTX trainers'. Both train on whatever is cached, not on the folder.
_CACHES = ("cache/*/*.safetensors", ".precomputed/**/*.pt")
_CLIP_PATH = re.compile(r"(splits/[^/]+/)?.*-\d{5,}-([0-9a-f]{12})(?![0-9a-f])")


def stale_cache_notes(folder: ExportFolder) -> list[str]:
    """Lists the stale cache files for the user to delete, since an export did not write them."""
    root = Path(folder.root)
    cached = [
        str(file.relative_to(root))
        for top in (root, *root.glob("splits/*"))
        for pattern in _CACHES
        for file in top.glob(pattern)
    ]
    current = {None, *map(_clip_of, folder.paths())} if cached else set()
    stale = [root / path for path in cached if _clip_of(path) not in current]
    listing = folder.state / "stale-caches.txt"
    if not stale:
        listing.unlink(missing_ok=True)
        return []
    listing.write_text("".join(f"{file}\n" for file in sorted(stale)), "utf-8")
    return [
        f"The trainer has cached {amount(len(stale), 'file')} for clips that changed or are gone, "
        f"and would go on training on them. Run: xargs -d '\\n' rm < {shlex.quote(str(listing))}"
    ]


def _clip_of(path: str) -> tuple[str | None, ...] | None:
    """Returns the split's folder and the hash in a path, if it is named after a clip."""
    found = _CLIP_PATH.match(path)
    return found.groups() if found else None
