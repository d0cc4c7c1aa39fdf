"""Describes a run's result: as a version's index, and in notes for its user."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from clipkiln.engine.compare.scanning import format_notes
from clipkiln.engine.publish import version as publishing
from clipkiln.filters import Range
from clipkiln.store.index import Shard, Version
from clipkiln.store.storage import VERSIONS
from clipkiln.util.hashing import fingerprint

if TYPE_CHECKING:
    from clipkiln.engine.run import Run


def next_version(run: "Run", shards: dict[int, Shard]) -> Version:
    shardlist = [shards[number] for number in publishing.shard_order(run.workspace, shards)]
    read, classes = msgspec.to_builtins(run.pipeline.read), run.scanned.classes
    digest = fingerprint(run.account.digest, shardlist, read, classes)
    history = run.current.history if run.current else {}
    number = max(history, default=0) + 1
    folder = f"{VERSIONS}/{number:06}-{digest[:8]}"
    counts = run.account.records
    return Version(
        name=run.settings.recipe,
        version=number,
        digest=digest,
        folder=folder,
        records={
            "built": counts["built"] + counts["reused"],
            "filtered": counts["filtered"],
            "failed": counts["failed"],
        },
        classes=classes,
        read=read,
        config=run.memory.config,
        request=run.memory.request,
        shardlist=shardlist,
        history=history | {number: folder},
    )


def input_notes(run: "Run") -> Iterator[str]:
    """What is known before any work is done."""
    yield from run.config.notes
    yield from format_notes(run.scanned.formats)
    yield from run.scanned.notes
    if run.settings.text.store and run.scanned.uncaptioned:
        yield f"{run.scanned.uncaptioned:,} records have no caption, and get an empty one."
    for key in ("duration", "resolution", "aspect", "fps", "brightness", "motion"):
        if not run.pipeline.reads_source and getattr(run.settings.filter, key) != Range():
            yield f"filter.{key} has no effect, since these settings read no video."


def result_notes(run: "Run") -> Iterator[str]:
    if run.costs.fallbacks:
        yield f"{run.costs.fallbacks:,} files that decord would misread went to PyAV."
    if run.account.hdr_samples:
        yield (
            f"{run.account.hdr_samples:,} samples are HDR and are not tone-mapped: their "
            'metadata has "colour": "pq" or "hlg".'
        )
