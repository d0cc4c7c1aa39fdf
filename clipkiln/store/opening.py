"""Picks the storage for a dataset's location."""

import os

from clipkiln import files
from clipkiln.store.storage import LocalStorage, Storage


def open_storage(location: str | os.PathLike[str]) -> Storage:
    root = files.absolute(os.fspath(location))
    if not files.is_url(root):
        return LocalStorage(root)
    from clipkiln.store.remote.storage import RemoteStorage

    return RemoteStorage(root)
