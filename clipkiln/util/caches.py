"""Where clipkiln keeps what it can make again."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(base, "clipkiln", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
