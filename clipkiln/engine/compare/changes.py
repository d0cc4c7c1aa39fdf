"""Compares the scanned records with what is stored: each source that differs gets a job."""

from collections.abc import Collection
from dataclasses import dataclass

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.compare.ledger import Workspace
from clipkiln.engine.compare.scanning import Scanned, columns_of, with_keys
from clipkiln.engine.jobs import Item, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput, reading_input
from clipkiln.records import Record, Rejection
from clipkiln.store.outcomes import TRANSIENT_REASONS, Outcome
from clipkiln.util.hashing import fingerprint


@dataclass
class Changes:
    jobs: int = 0
    pending: int = 0
    """Records in those jobs."""
    lost: int = 0
    """Records that have failed already."""
    total: int = 0

    def add(
        self,
        workspace: Workspace,
        items: list[Item],
        previous: list[Outcome],
        readable: Collection[str],
    ) -> None:
        workspace.add_job(Job(items, [_readable_part(old, readable) for old in previous]))
        self.jobs += 1
        self.pending += len(items)


def compare(
    workspace: Workspace, pipeline: Pipeline, scanned: Scanned, readable: Collection[str]
) -> Changes:
    """`readable` holds the shards and parts whose samples may be reused."""
    changes = Changes()
    stamper = files.Stamper()
    for source_key, records in workspace.rows_by_source():
        earlier = workspace.previous(source_key)
        by_key: dict[str, list[Outcome]] = {}
        for one in earlier:
            by_key.setdefault(one.key, []).append(one)
        items: dict[str, list[Item]] = {}
        for entry in with_keys(source_key, records):
            if isinstance(entry, Rejection):
                workspace.add_rejection(entry)
                continue
            changes.total += 1
            item = _item(pipeline, scanned, stamper, *entry)
            if isinstance(item, Item):
                same_key = by_key.get(item.outcome.key, [])
                done = (old for old in same_key if _stands(old, item, pipeline, readable))
                if (old := next(done, None)) is None:
                    items.setdefault(item.record.path, []).append(item)
                    continue
                item = replace(old, manifest=item.record.manifest, line=item.record.line)
            changes.lost += item.status == "failed"
            workspace.set_outcome(item)
        for group in items.values():
            first = group[0].outcome
            previous = earlier or workspace.gone(first.source, first.source_bytes)
            changes.add(workspace, group, previous, readable)
    return changes


def revive(
    workspace: Workspace, pipeline: Pipeline, scanned: Scanned, readable: Collection[str]
) -> Changes:
    """Gives a job to each former duplicate that the workspace lists as staying."""
    changes = Changes()
    stamper = files.Stamper()
    for source_key, keys in workspace.revived():
        items: dict[str, list[Item]] = {}
        for entry in with_keys(source_key, workspace.rows_of(source_key)):
            if isinstance(entry, Rejection) or entry[0] not in keys:
                continue
            item = _item(pipeline, scanned, stamper, *entry)
            if isinstance(item, Item):
                items.setdefault(item.record.path, []).append(replace(item, revived=True))
            else:
                workspace.set_outcome(item)
        previous = [*workspace.previous(source_key), *map(workspace.outcome, sorted(keys))]
        for group in items.values():
            changes.add(workspace, group, previous, readable)
    return changes


def _item(
    pipeline: Pipeline, scanned: Scanned, stamper: files.Stamper, key: str, record: Record
) -> Item | Outcome:
    """The item, or its outcome if it is rejected without any file being opened."""
    outcome = Outcome(
        key=key, source=record.source, manifest=record.manifest, line=record.line, split="",
        fingerprint="",
    )  # fmt: skip
    try:
        pipeline.settings.filter.check_record(record)
        split = pipeline.settings.split.of(record)
        with reading_input():
            stamps = {record.path: stamper.stamp(record.path)} if pipeline.reads_source else {}
            read = [dict(field.files(record)) for field in pipeline.fields]
            stamps |= {path: stamper.stamp(path) for one in read for path in one.values()}
    except BadInput as rejection:
        return outcome.rejected(rejection.status, rejection.reason, files.redact(rejection.message))
    ids = (scanned.class_ids(record), scanned.segment_class_ids(record))
    roles = [list(one) for one in read]
    columns = columns_of(record)
    outcome = replace(
        outcome,
        split=split,
        fingerprint=fingerprint(pipeline.identity, columns, split, ids, roles),
        span=fingerprint(columns[0])[:12] if any(columns[0]) else "",
        classes=[one for one in (*ids[0], *(ids[1] or ())) if one >= 0],
        files={stamp.token: "" for stamp in stamps.values()},
        source_bytes=next((stamp.size for stamp in stamps.values()), 0),
    )
    return Item(record, outcome, *ids, read, {path: stamp.token for path, stamp in stamps.items()})


def _stands(old: Outcome, item: Item, pipeline: Pipeline, readable: Collection[str]) -> bool:
    retry = old.status == "failed" and (
        old.reason in TRANSIENT_REASONS or pipeline.settings.retry_failed
    )
    return (
        not retry
        and old.fingerprint == item.outcome.fingerprint
        and list(old.files) == list(item.outcome.files)
        and all(sample.place.file in readable for _, _, sample in old.samples())
    )


def _readable_part(old: Outcome, readable: Collection[str]) -> Outcome:
    clips = [
        clip if clip.sample and clip.sample.place.file in readable else replace(clip, sample=None)
        for clip in old.clips
    ]
    return replace(old, clips=clips)
