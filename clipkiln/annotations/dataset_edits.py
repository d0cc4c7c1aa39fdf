"""Finds a dataset's edits, and keeps what builds have learned about the videos that they name."""

from collections.abc import Mapping

import msgspec

from clipkiln import files
from clipkiln.annotations.edits import Edits, Placement, read_edits
from clipkiln.errors import ClipkilnError
from clipkiln.store import notes
from clipkiln.store.checksums import BAD_JSON
from clipkiln.store.index import open_version
from clipkiln.store.storage import Storage

EDITS = "edits.csv"
MEMORY = "edited_videos.json"
"""It lies beside the index and not under state/, since no build could work it out again."""


class EditedVideo(msgspec.Struct, frozen=True):
    """The video that one row is about."""

    name: str
    """The row's source, as `source_spelling` writes it."""
    contents: dict[str, int]
    """The size of each of the video's versions, by its content digest."""
    last_seen: str
    """The digest of the file that last had this name."""
    placement: Placement


class EditsMemory(msgspec.Struct, frozen=True):
    videos: dict[str, EditedVideo] = {}
    """By `Edits.row_keys`, or by name where the row is gone."""
    applied: str = ""
    version: str = ""
    """The version with this digest follows the edits whose identity is `applied`."""


def edits_location(storage: Storage, named: str | None) -> str:
    """Returns the path or URL of a dataset's edits file. `named` is the setting `edits`."""
    return named or storage.url(EDITS)


def dataset_edits(storage: Storage, named: str | None) -> Edits:
    """Reads a dataset's edits, which follow the renames and copies that its last build found."""
    location = edits_location(storage, named)
    edits = read_edits(location) if named or files.exists(location) else Edits()
    return with_placements(edits, read_memory(storage).videos)


def with_placements(edits: Edits, videos: Mapping[str, EditedVideo]) -> Edits:
    placements = {key: video.placement for key, video in videos.items()}
    return Edits(edits.rows, edits.name, placements)


def edits_are_pending(storage: Storage) -> bool:
    """Whether the edits file says anything other than what the current version follows."""
    version = open_version(storage)
    latest, memory = notes.latest(storage, version), read_memory(storage)
    assert latest is not None
    identity = dataset_edits(storage, latest.config.get("edits")).identity
    return identity != memory.applied or (bool(identity) and memory.version != version.digest)


def read_memory(storage: Storage) -> EditsMemory:
    try:
        return msgspec.json.decode(storage.read(MEMORY), type=EditsMemory)
    except (FileNotFoundError, NotADirectoryError):
        return EditsMemory()
    except BAD_JSON as error:
        raise ClipkilnError(
            f"{storage}/{MEMORY} is damaged ({error}). Restore it from a copy, or delete it and "
            "see that each edit has the name that its video has now."
        ) from None


def write_memory(storage: Storage, memory: EditsMemory) -> None:
    """Stores the memory, unless it is stored already. The caller must be the dataset's writer."""
    if memory != read_memory(storage):
        storage.write(MEMORY, msgspec.json.encode(memory, order="sorted"))
