"""Rebuilds index.json from the versions that are still whole. It deletes nothing."""

from dataclasses import dataclass

from msgspec.structs import replace

from clipkiln.errors import ClipkilnError
from clipkiln.manage.verifying import Prover
from clipkiln.store import numbering
from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import Version, current_version, read_index, require_dataset
from clipkiln.store.storage import INDEX, Storage


@dataclass(frozen=True)
class Recovery:
    current: Version
    rewritten: list[str]
    """The index files that had to be written again."""
    faults: dict[str, DamagedFile]
    """The first fault of each version that is not whole, by its folder."""


def recover(storage: Storage, quick: bool = False) -> Recovery:
    """Keeps the current version if it is whole, and otherwise makes the newest whole one current.

    If none is whole, the newest that has an index becomes current, for a build to mend.
    """
    require_dataset(storage)
    with storage.writer():
        try:
            before = current_version(storage)
        except DamagedFile:
            before = None
        rewritten = _restore_copy(storage, before) if before else []
        listed = list(before.history.values()) if before else []
        # Among folders with one number the last wins, so those that index.json lists come last.
        folders = [f for f in numbering.indexed_folders(storage) if f not in listed] + listed
        prover = Prover(storage, read_shards=not quick)
        versions, faults = _examine(storage, folders, prover)
        if not versions:
            raise ClipkilnError(
                f"{storage} holds no version with a readable index, so there is nothing to "
                "recover. Restore it from a copy, or build into a new folder."
            )
        whole = {one.version: one for one in versions if one.folder not in faults}
        choices = whole or {one.version: one for one in versions}
        chosen = choices[before.version if before and before.version in choices else max(choices)]
        history = {one.version: one.folder for one in (*whole.values(), chosen)}
        highest = max(
            before.highest_number if before else 0,
            numbering.highest_published(storage),
            numbering.highest_folder(storage),
            *map(numbering.number_of, folders),
        )
        current = replace(chosen, history=dict(sorted(history.items())), highest_number=highest)
        if before is None or read_index(storage, INDEX) != current:
            storage.replace_index(current.encode())
            rewritten.append(INDEX)
        numbering.note_published(storage, highest)
        prover.note_shards()
        return Recovery(current, rewritten, faults)


def _restore_copy(storage: Storage, current: Version) -> list[str]:
    """Writes the current version's own index again from index.json, if it cannot be read."""
    path = f"{current.folder}/{INDEX}"
    try:
        read_index(storage, path)
    except DamagedFile:
        storage.write(path, current.alone().encode())
        return [path]
    return []


def _examine(
    storage: Storage, folders: list[str], prover: Prover
) -> tuple[list[Version], dict[str, DamagedFile]]:
    """Returns the versions whose index can be read, and the first fault in each folder."""
    versions, faults = [], {}
    for folder in folders:
        try:
            versions.append(read_index(storage, f"{folder}/{INDEX}"))
            if fault := prover.first_fault(versions[-1]):
                faults[folder] = fault
        except DamagedFile as error:
            faults[folder] = error
    return versions, faults
