"""Version numbers, none of which is used twice.

The highest is recorded in index.json, in its version's folder name, and in the name of an empty
file under state/. Any one of the three is enough.
"""

import contextlib
import posixpath

from clipkiln.store.storage import INDEX, PUBLISHED, STATE, VERSIONS, Storage


def number_of(folder: str) -> int:
    return int(posixpath.basename(folder).partition("-")[0])


def indexed_folders(storage: Storage) -> list[str]:
    """Lists the version folders that hold an index, oldest first, whatever index.json says."""
    paths = storage.own_files(VERSIONS)
    return sorted(posixpath.dirname(path) for path in paths if posixpath.basename(path) == INDEX)


def highest_folder(storage: Storage) -> int:
    """Returns the highest number in a folder's name, even if its version is incomplete."""
    return max(map(number_of, map(posixpath.dirname, storage.own_files(VERSIONS))), default=0)


def highest_published(storage: Storage) -> int:
    """Returns the highest number that state/ records as published, or 0."""
    return max(_marks(storage).values(), default=0)


def note_published(storage: Storage, number: int) -> None:
    with contextlib.suppress(OSError):  # index.json already holds the number
        storage.write(f"{PUBLISHED}{number}", b"")
        for path, marked in _marks(storage).items():
            if marked < number:
                storage.delete(path)


def next_folder(storage: Storage, highest_known: int, digest: str) -> str:
    """Names the folder for a new version with this digest.

    A build that was killed while publishing the same version keeps its number.
    """
    used, begun = max(highest_known, highest_published(storage)), highest_folder(storage)
    resumed = _folder(begun, digest)
    if begun > used and resumed in map(posixpath.dirname, storage.own_files(VERSIONS)):
        return resumed
    return _folder(max(used, begun) + 1, digest)


def _folder(number: int, digest: str) -> str:
    return f"{VERSIONS}/{number:06}-{digest[:8]}"


def _marks(storage: Storage) -> dict[str, int]:
    paths = [path for path in storage.own_files(STATE) if path.startswith(PUBLISHED)]
    return {path: int(path.removeprefix(PUBLISHED)) for path in paths}
