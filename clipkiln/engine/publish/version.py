"""Describes the next version, writes its tables, and makes it current in one atomic step."""

import msgspec
from msgspec.structs import replace

from clipkiln.engine.compare.previous import PreviousRun
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.publish import clustering
from clipkiln.engine.publish.counts import Counts
from clipkiln.engine.publish.result import Result
from clipkiln.exports.provenance import data_card, first_sources
from clipkiln.store import numbering, tables, upgrade
from clipkiln.store.footage import Footage
from clipkiln.store.index import Version
from clipkiln.store.storage import CARD, INDEX, Storage
from clipkiln.util.hashing import fingerprint


def next_version(
    previous: PreviousRun,
    pipeline: Pipeline,
    counts: Counts,
    result: Result,
    classes: dict[str, int],
) -> Version:
    """Returns the index of the run's result."""
    read = msgspec.to_builtins(pipeline.read)
    grouping = clustering.identity(pipeline)
    digest = fingerprint(result.contents(), result.shardlist, read, classes, *grouping)
    history = previous.version.history if previous.version else {}
    folder = previous.next_folder(digest)
    number = numbering.number_of(folder)
    return Version(
        name=pipeline.settings.recipe,
        version=number,
        revision=upgrade.REVISION,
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
        shardlist=result.shardlist,
        history=history | {number: folder},
        highest_number=number,
    )


def write_version(
    storage: Storage, result: Result, version: Version, pipeline: Pipeline, footage: Footage
) -> None:
    folder = version.folder
    checksums = {
        "samples.parquet": tables.write_table(storage, folder, "samples", result.samples()),
        "records.parquet": tables.write_table(storage, folder, "records", result.records()),
        "rejected.parquet": tables.write_rejections(storage, folder, result.ledger.rejections()),
    }
    if pipeline.settings.clusters:
        groups = clustering.cluster_table(pipeline, storage, tables.read_outcomes(storage, folder))
        checksums["clusters.parquet"] = tables.write_table(storage, folder, "clusters", groups)
    card = data_card(version, footage, first_sources(storage, version), version.samples)
    storage.write(f"{folder}/{CARD}", card.encode())
    storage.write(f"{folder}/{INDEX}", replace(version.alone(), tables=checksums).encode())
    storage.replace_index(version.encode())
    numbering.note_published(storage, version.version)
