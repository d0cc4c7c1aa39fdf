"""Finds what trainers have cached about clips that an export no longer holds."""

import re
import shlex
from pathlib import Path

from clipkiln.exports.folder import Folder
from clipkiln.util.wording import amount

# musubi-tuner's and the LTX trainers'. Both train on whatever is cached, not on the folder.
_CACHES = ("cache/*/*.safetensors", ".precomputed/**/*.pt")
_NAME_ENDING = re.compile(r"-\d{5,}-[0-9a-f]{12}(?![0-9a-f])")


def stale_cache_notes(folder: Folder) -> list[str]:
    """Lists the stale cache files for the user to delete, since an export did not write them."""
    root, stale = Path(folder.root), []
    for top in (root, *root.glob("splits/*")):
        if cached := [str(file) for pattern in _CACHES for file in top.glob(pattern)]:
            current = {"", *(_ending(path) for path in folder.paths() if _top(root, path) == top)}
            stale += [file for file in cached if _ending(file) not in current]
    listing = folder.state / "stale-caches.txt"
    if not stale:
        listing.unlink(missing_ok=True)
        return []
    listing.write_text("".join(f"{file}\n" for file in sorted(stale)), "utf-8")
    return [
        f"The trainer has cached {amount(len(stale), 'file')} for clips that changed or are gone, "
        f"and would go on training on them. Run: xargs -d '\\n' rm < {shlex.quote(str(listing))}"
    ]


def _top(root: Path, path: str) -> Path:
    """Returns the folder of the split that an exported file belongs to."""
    return root / "splits" / path.split("/")[1] if path.startswith("splits/") else root


def _ending(path: str) -> str:
    """Returns the part of a clip's name that its content decides, or "" for another file."""
    return "".join(_NAME_ENDING.findall(path.rpartition("/")[2])[-1:])
