"""The write stage for one batch: appends its new samples to parts, in key order."""

import os
import shutil
from collections.abc import Callable, Sequence

from clipkiln.engine.jobs import Job
from clipkiln.engine.worker.samples import SampleMaker
from clipkiln.store import tars, work
from clipkiln.store.filling import Filling
from clipkiln.store.outcomes import Place, StoredSample
from clipkiln.store.storage import Storage

_REPORT_BYTES = 1 << 24


def write_samples(
    storage: Storage,
    jobs: Sequence[Job],
    filling: Filling,
    done: dict[str, StoredSample],
    report: Callable[[tuple[Filling, dict[str, StoredSample]]], None],
) -> bytes:
    """Writes the samples that are not `done`, and returns all the jobs' outcomes, encoded.

    It deletes scratch files as it goes, so that a batch never lies on the disk twice. It reports
    first, so that another try does not need them.
    """
    fresh: dict[str, StoredSample] = {}
    spent: list[str] = []
    results, unreported = [], 0

    def let_go() -> None:
        report((filling, fresh))
        for path in spent:
            if os.path.isfile(path):
                os.remove(path)
            else:
                shutil.rmtree(path, ignore_errors=True)
        fresh.clear()
        spent.clear()

    for job in jobs:
        maker = SampleMaker(storage, job, done)
        for key, pending, clip in maker.wanted:
            pieces, kinds = maker.entries(key, pending, clip)
            place = filling.append(pending.outcome.split, pieces)
            clip.sample = fresh[key] = StoredSample(clip.fingerprint, kinds, place)
            spent += maker.spent_files(clip)
            unreported += place.size
            if unreported >= _REPORT_BYTES or place.offset == 0:
                let_go()
                unreported = 0
        results += maker.outcomes()
        spent += [job.scratch] if job.scratch else []
    let_go()
    return work.encode(results)


def copy_samples(
    storage: Storage, split: str, places: Sequence[Place], filling: Filling
) -> tuple[Filling, work.Moves]:
    """Appends samples that are stored in one part to other parts."""
    moves = {}
    for old, data in zip(places, tars.read_samples(storage, places), strict=True):
        new = filling.append(split, [data])
        moves[old.offset] = new.file, new.offset
    return filling, moves
