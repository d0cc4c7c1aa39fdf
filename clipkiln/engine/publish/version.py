"""Describes the next version, writes its tables, and makes it current in one atomic step."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from clipkiln.engine.compare.ledger import Ledger
from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.publish.counts import Counts
from clipkiln.store import numbering, tables
from clipkiln.store.index import Shard, Version
from clipkiln.store.outcomes import Outcome, sample_key
from clipkiln.store.storage import INDEX, Storage
from clipkiln.util.hashing import fingerprint


def next_version(
    previous: PreviousRun,
    pipeline: Pipeline,
    counts: Counts,
    contents: str,
    classes: dict[str, int],
    shardlist: list[Shard],
) -> Version:
    """Returns the index of the run's result. `contents` is the fingerprint of its records."""
    read = msgspec.to_builtins(pipeline.read)
    digest = fingerprint(contents, shardlist, read, classes)
    history = previous.version.history if previous.version else {}
    folder = previous.next_folder(digest)
    number = numbering.number_of(folder)
    return Version(
        name=pipeline.settings.recipe,
        version=number,
        digest=digest,
        folder=folder,
        records={
            "built": counts.records["built"] + counts.records["reused"],
            "filtered": counts.records["filtered"],
            "failed": counts.records["failed"],
        },
        classes=classes,
        read=read,
        config=previous.config,
        request=previous.request,
        shardlist=shardlist,
        history=history | {number: folder},
        highest_number=number,
    )


def shard_order(ledger: Ledger, shards: dict[int, Shard]) -> list[int]:
    """Sorts the shards by split and first key, which does not depend on a dataset's history."""
    return sorted(shards, key=lambda n: (shards[n].split, next(ledger.placed_in(n))[0]))


def placed_outcomes(ledger: Ledger, shards: dict[int, Shard]) -> Iterator[Outcome]:
    """Yields every outcome, with its samples at their places in the shards."""
    for outcome in ledger.outcomes():
        clips = list(outcome.clips)
        for number, clip in enumerate(clips):
            if clip.sample is not None:
                shard, offset = ledger.placed(sample_key(outcome.key, number))
                place = replace(clip.sample.place, file=shards[shard].url, offset=offset)
                clips[number] = replace(clip, sample=replace(clip.sample, place=place))
        yield replace(outcome, clips=clips)


def write_version(
    storage: Storage, ledger: Ledger, version: Version, shards: dict[int, Shard]
) -> None:
    def samples() -> Iterator[Any]:
        for position, number in enumerate(shard_order(ledger, shards)):
            for key, offset, rest in ledger.placed_in(number):
                yield key, position, offset, *rest

    folder = version.folder
    checksums = {
        "samples.parquet": tables.write_table(storage, folder, "samples", samples()),
        "records.parquet": tables.write_outcomes(storage, folder, placed_outcomes(ledger, shards)),
        "rejected.parquet": tables.write_rejections(storage, folder, ledger.rejections()),
    }
    version = replace(version, tables=checksums)
    storage.write(f"{folder}/{INDEX}", version.alone().encode())
    storage.replace_index(version.encode())
    numbering.note_published(storage, version.version)
