"""Comparing, restoring and deleting versions."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from clipkiln.errors import ClipkilnError
from clipkiln.store import notes, tables
from clipkiln.store.index import Version, current_version, open_version
from clipkiln.store.outcomes import Outcome, pair_by_key, same_samples
from clipkiln.store.storage import SHARDS, VERSIONS, WORK, Storage


def previous_number(storage: Storage, number: int) -> int:
    earlier = [kept for kept in open_version(storage).history if kept < number]
    if not earlier:
        raise ClipkilnError(f"{storage} keeps no version before {number}.")
    return max(earlier)


def differences(storage: Storage, old: Version, new: Version) -> Iterator[tuple[str, Outcome]]:
    """Yields each record whose samples differ, marked `added`, `removed` or `changed`."""
    sides = (
        (one for one in tables.read_outcomes(storage, version.folder) if one.status == "built")
        for version in (old, new)
    )
    for before, after in pair_by_key(*sides):
        if before is None or after is None:
            yield ("added", after) if before is None else ("removed", before)
        elif not same_samples(before, after):
            yield "changed", after


def rejected_clips(storage: Storage, old: Version, new: Version) -> Iterator[str]:
    """Yields the source, span and cause of each clip that `new` leaves out and `old` did not."""
    sides = (tables.read_outcomes(storage, version.folder) for version in (old, new))
    for before, after in pair_by_key(*sides):
        known = {clip.span for clip in before.clips if clip.reason} if before else set()
        for clip, rejection in after.clip_rejections() if after else ():
            if clip.span not in known:
                yield rejection.message


def rollback(storage: Storage, number: int | None) -> Version:
    """Makes a kept version current again; by default the one before. Later ones are kept."""
    open_version(storage)
    with storage.writer():
        current = open_version(storage)
        target = open_version(storage, number or previous_number(storage, current.version))
        sizes = storage.sizes(SHARDS)
        for shard in target.shardlist:
            if sizes.get(shard.url) != shard.filesize:
                raise ClipkilnError(
                    f"Version {target.version} is not whole: {shard.url} is missing or cut short. "
                    "Choose another version."
                )
        storage.replace_index(replace(target, history=current.history).encode())
        notes.forget_latest(storage)
        return target


@dataclass(frozen=True)
class Garbage:
    versions: list[int]
    files: dict[str, int]
    """The size of each file to delete, by its path in the dataset."""


def collect_garbage(storage: Storage, keep: int, unfinished: bool, dry_run: bool) -> Garbage:
    """Deletes all but the current version, the newest `keep`, and work that a build can resume.

    It holds the writer's lock, so it cannot run beside a build.
    """
    if not storage.sizes(WORK):
        open_version(storage)
    with storage.writer():
        current = current_version(storage)
        history = current.history if current else {}
        numbers = {*sorted(history)[-keep:], *([current.version] if current else [])}
        kept = [open_version(storage, number) for number in sorted(numbers)]
        used = {shard.url for version in kept for shard in version.shardlist}
        folders = tuple(f"{version.folder}/" for version in kept)
        files = {
            path: size
            for path, size in storage.sizes(VERSIONS).items()
            if not path.startswith(folders)
        }
        files |= {path: size for path, size in storage.sizes(SHARDS).items() if path not in used}
        files |= storage.sizes(WORK) if unfinished else {}
        garbage = Garbage(sorted(history.keys() - numbers), files)
        if dry_run:
            return garbage
        if current and garbage.versions:
            left = {version.version: version.folder for version in kept}
            storage.replace_index(replace(current, history=left).encode())
        for path in files:
            storage.delete(path)
        return garbage
