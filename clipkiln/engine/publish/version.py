"""Writes a version's tables, then makes it current in one atomic step."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from clipkiln.engine.compare.ledger import Workspace
from clipkiln.store import tables
from clipkiln.store.index import Shard, Version
from clipkiln.store.outcomes import Outcome, sample_key
from clipkiln.store.storage import INDEX, Storage


def shard_order(workspace: Workspace, shards: dict[int, Shard]) -> list[int]:
    """By split, then by first key, so that the order does not depend on a dataset's history."""
    return sorted(shards, key=lambda n: (shards[n].split, next(workspace.placed_in(n))[0]))


def placed_outcomes(workspace: Workspace, shards: dict[int, Shard]) -> Iterator[Outcome]:
    """Every outcome, with its samples at their places in the shards."""
    for outcome in workspace.outcomes():
        clips = list(outcome.clips)
        for number, clip in enumerate(clips):
            if clip.sample is not None:
                shard, offset = workspace.placed(sample_key(outcome.key, number))
                place = replace(clip.sample.place, file=shards[shard].url, offset=offset)
                clips[number] = replace(clip, sample=replace(clip.sample, place=place))
        yield replace(outcome, clips=clips)


def publish(
    storage: Storage, workspace: Workspace, version: Version, shards: dict[int, Shard]
) -> None:
    def samples() -> Iterator[Any]:
        for position, number in enumerate(shard_order(workspace, shards)):
            for key, offset, rest in workspace.placed_in(number):
                yield key, position, offset, *rest

    tables.write_table(storage, version.folder, "samples", samples())
    tables.write_outcomes(storage, version.folder, placed_outcomes(workspace, shards))
    tables.write_rejections(storage, version.folder, workspace.rejections())
    storage.write(f"{version.folder}/{INDEX}", replace(version, history={}).encode())
    storage.replace_index(version.encode())
