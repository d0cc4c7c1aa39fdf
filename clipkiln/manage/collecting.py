"""Deletes old versions, and the files that no kept version uses."""

import posixpath
from dataclasses import dataclass

from msgspec.structs import replace

from clipkiln.errors import CANNOT_WRITE, ClipkilnError, UsageError
from clipkiln.manage.verifying import Prover
from clipkiln.store import descriptions, holds, numbering
from clipkiln.store.checksums import DamagedFile
from clipkiln.store.index import (
    Version,
    current_version,
    read_index,
    require_dataset,
    with_full_history,
)
from clipkiln.store.storage import DESCRIPTIONS, INDEX, SHARDS, VERSIONS, WORK, Storage
from clipkiln.store.work import shards_in_use
from clipkiln.util.wording import command

_USUAL_KEEP = 2


@dataclass(frozen=True)
class Garbage:
    versions: list[int]
    files: dict[str, int]
    """The size of each file to delete, by its path in the dataset."""
    spared: list[int]
    """The versions that stay only because a running reader holds them."""


def collect_garbage(
    storage: Storage, keep: int | None, unfinished: bool, dry_run: bool, quick: bool = False
) -> Garbage:
    """Deletes old versions, and returns what went.

    The current version stays, with the newest `keep`, any that are being read, and work that a
    build can resume. It deletes only files with names that clipkiln gives, and nothing unless the
    newest are whole. It holds the writer's lock, so it cannot run beside a build.

    A bucket's readers cannot be seen, so there no version goes unless `keep` is given.
    """
    require_dataset(storage)
    with storage.writer():
        work = storage.own_files(WORK) if unfinished else {}
        current = current_version(storage)
        if current is None:  # nothing says which shards are needed, so all stay
            _delete(storage, {} if dry_run else work)
            return Garbage([], work, [])
        current = with_full_history(storage, current)
        kept = _versions_to_keep(storage, current, keep or _USUAL_KEEP)
        going = sorted(n for n, folder in current.history.items() if folder not in kept)
        if going and not (keep or storage.is_local or dry_run):
            raise _readers_unknown(storage, going, len(current.history))
        resumable = set() if unfinished else shards_in_use(storage)
        unused = _unused(storage, kept, resumable)
        prover = Prover(storage, read_shards=bool(unused or work) and not (quick or dry_run))
        for version in kept.values():
            if fault := prover.first_fault(version):
                raise _not_whole(storage, version.version, fault)
        # Asked only now, since a reader may have started while the shards were checked.
        if held := _held_versions(storage, kept):
            kept |= held
            unused = _unused(storage, kept, resumable)
        left = {n: folder for n, folder in current.history.items() if folder in kept}
        spared = [version.version for version in held.values()]
        garbage = Garbage(sorted(current.history.keys() - left), unused | work, spared)
        if not dry_run:
            _carry_out(storage, garbage, replace(current, history=left))
        return garbage


def _versions_to_keep(storage: Storage, current: Version, keep: int) -> dict[str, Version]:
    """Returns them by folder. Any newer than index.json knows stay too, for `recover` to find."""
    listed = [current.history[number] for number in sorted(current.history)[-keep:]]
    newer = [
        folder
        for folder in numbering.indexed_folders(storage)
        if numbering.number_of(folder) > current.highest_number
    ]
    kept = {current.folder: current}
    for folder in listed + newer:
        try:
            kept[folder] = kept.get(folder) or read_index(storage, f"{folder}/{INDEX}")
        except DamagedFile as fault:
            raise _not_whole(storage, numbering.number_of(folder), fault) from None
    return kept


def _held_versions(storage: Storage, kept: dict[str, Version]) -> dict[str, Version]:
    others = (folder for folder in numbering.indexed_folders(storage) if folder not in kept)
    held = (folder for folder in others if holds.is_held(storage, folder))
    return {folder: read_index(storage, f"{folder}/{INDEX}") for folder in held}


def _unused(storage: Storage, kept: dict[str, Version], spared: set[str]) -> dict[str, int]:
    shards = [shard for version in kept.values() for shard in version.shardlist]
    used = spared | {shard.url for shard in shards} | set(map(descriptions.path_of, shards))
    files = (
        storage.own_files(VERSIONS) | storage.own_files(SHARDS) | storage.own_files(DESCRIPTIONS)
    )
    return {
        path: size
        for path, size in files.items()
        if path not in used and posixpath.dirname(path) not in kept
    }


def _not_whole(storage: Storage, number: int, fault: DamagedFile) -> ClipkilnError:
    return ClipkilnError(
        f"Nothing was deleted, since version {number} would be kept and is not whole: "
        f"{fault.finding} Set it aside with: {command('clipkiln', 'recover', storage)}"
    )


def _readers_unknown(storage: Storage, going: list[int], versions: int) -> UsageError:
    keeping = (command("clipkiln", "gc", storage, "--keep", n) for n in (_USUAL_KEEP, versions))
    return UsageError(
        "Nothing was deleted, since gc cannot see who reads a bucket. These versions would go: "
        f"{', '.join(map(str, going))}.",
        *map("{}: {}".format, ("If none is in training", "To keep them all"), keeping),
    )


def _carry_out(storage: Storage, garbage: Garbage, after: Version) -> None:
    """Rewrites index.json and then deletes; on a full disk, it deletes first to make room."""
    try:
        if garbage.versions:
            storage.replace_index(after.encode())
    except OSError as error:
        if error.errno not in CANNOT_WRITE:
            raise
        _delete(storage, garbage.files)
        storage.replace_index(after.encode())
    else:
        _delete(storage, garbage.files)


def _delete(storage: Storage, files: dict[str, int]) -> None:
    for path in files:
        storage.delete(path)
