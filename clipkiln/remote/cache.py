"""Reading a remote dataset through a bounded folder of shards on this machine."""

import os

from clipkiln.store.index import Version
from clipkiln.store.storage import Storage


def for_reading(
    storage: Storage,
    version: Version,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_gb: float | None = None,
) -> Storage:
    """What a reader of this version should read from. A local storage comes back unchanged."""
    return storage
