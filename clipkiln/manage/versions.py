"""Compares two versions, and makes an earlier one current."""

from collections.abc import Iterator

from msgspec.structs import replace

from clipkiln.errors import ClipkilnError
from clipkiln.manage.verifying import Prover
from clipkiln.store import notes, tables
from clipkiln.store.index import Version, kept_version, open_version, with_full_history
from clipkiln.store.outcomes import Outcome, pair_by_key, same_samples
from clipkiln.store.storage import Storage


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
        current = with_full_history(storage, open_version(storage))
        number = previous_number(storage, current.version) if number is None else number
        target = kept_version(storage, current, number)
        if fault := Prover(storage, read_shards=False).first_fault(target):
            raise ClipkilnError(
                f"Version {number} is not whole: {fault.finding} Choose another version."
            )
        restored = replace(target, history=current.history, highest_number=current.highest_number)
        storage.replace_index(restored.encode())
        notes.forget_latest(storage)
        return target
