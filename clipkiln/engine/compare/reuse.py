"""Decides each item's clips, from what an earlier run found where that still holds."""

from collections.abc import Container, Iterator, Mapping

import msgspec
from msgspec.structs import replace

from clipkiln.engine.jobs import Draft, Item, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.worker.analysis import Needs
from clipkiln.engine.worker.sampling import record_identity
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField, Field, PixelField
from clipkiln.store.outcomes import TRANSIENT_REASONS, ClipOutcome, Outcome
from clipkiln.util.hashing import fingerprint

Digests = Mapping[str, str]
"""By stamp."""

_NO_PLAN = {
    "frame_indices": [],
    "pts_seconds": [],
    "original_size": (0, 0),
    "crop_top_left": (0, 0),
}


def identify(pipeline: Pipeline, item: Item, digests: Digests) -> Outcome:
    """The item's outcome with its files' digests and its plan's fingerprint."""
    outcome = replace(item.outcome, files={stamp: digests[stamp] for stamp in item.stamps.values()})
    if not pipeline.reads_source:
        return outcome
    narrowing = [
        (field.inputs(item.record), read)
        for field, read in zip(pipeline.fields, _field_digests(item, digests), strict=True)
        if isinstance(field, ClipField)
    ]
    identity = record_identity(item.record, digests[item.stamps[item.record.path]])
    return replace(outcome, plan=fingerprint(pipeline.plan_identity, identity, narrowing))


def draft(pipeline: Pipeline, item: Item, outcome: Outcome, digests: Digests) -> Draft:
    """Puts the outcome's clips through the filters, and fingerprints the fields of the rest."""
    read = _field_digests(item, digests)
    fields = {}
    refusal = None
    clips = list(outcome.clips)
    for number, clip in enumerate(clips):
        try:
            pipeline.settings.filter.check_clip(clip)
            fields[number] = pipeline.field_fingerprints(item.record, read, clip.content)
        except Filtered as filtered:
            refusal = refusal or filtered
            clips[number] = replace(clip, reason=filtered.reason)
    outcome = replace(outcome, clips=clips, attempt=fingerprint(list(fields.values()))[:16])
    return rejected(outcome, refusal) if refusal and not fields else Draft(outcome, fields)


def planning_attempt(pipeline: Pipeline) -> str:
    """Beside the plan's fingerprint, all that decides whether a record's clips can be planned."""
    return fingerprint(Needs.of(pipeline))[:16]


def thinned(drafts: list[Draft], most: int, stored: Container[str]) -> list[Draft]:
    """With about `most` clips left to make, in three runs, since neighbours share decoding."""
    clips = [
        (item, number)
        for item, found in enumerate(drafts)
        for number, names in found.fields.items()
        if not all(name in stored for name in names)
    ]
    if len(clips) <= most:
        return drafts
    run = -(-most // 3)
    starts = ((len(clips) - run) * sixths // 6 for sixths in (1, 3, 5))
    kept = {clip for start in starts for clip in clips[start : start + run]}
    return [
        replace(found, fields={n: f for n, f in found.fields.items() if (item, n) in kept})
        for item, found in enumerate(drafts)
    ]


def rejected(outcome: Outcome, error: BadInput) -> Draft:
    return Draft(outcome.rejected(error.status, error.reason, error.message))


def recall(pipeline: Pipeline, job: Job, item: Item, digests: Digests) -> Draft | None:
    """The item's draft, if it can be built without opening its source."""
    if any(stamp not in digests for stamp in item.stamps.values()):
        return None
    outcome = identify(pipeline, item, digests)
    if not pipeline.reads_source:
        found = draft(pipeline, item, replace(outcome, clips=[ClipOutcome("", (0, 0, 0))]), digests)
        return replace(found, metas={0: msgspec.json.encode(_NO_PLAN)})
    filters, needs = pipeline.settings.filter, Needs.of(pipeline)
    repeated = None
    for old in job.previous:
        if old.plan != outcome.plan or old.facts is None:
            continue
        clips = [replace(clip, sample=None, reason="") for clip in old.clips]
        known = replace(outcome, facts=old.facts, clips=clips, signature=old.signature)
        try:
            filters.check_source(old.facts)
        except Filtered as filtered:
            return rejected(known, filtered)
        if not clips:
            if old.attempt == planning_attempt(pipeline) and _lasts(pipeline, old):
                return _as_before(replace(known, attempt=old.attempt), old)
            continue
        if (needs.scores and not clips[0].scores) or (needs.signature and not old.signature):
            continue
        found = draft(pipeline, item, known, digests)
        stored = job.stored
        if all(clips[number].content in stored for number in found.fields) and all(
            one in stored for _, _, one in wanted(pipeline, found, ClipField, PixelField)
        ):
            return found
        if old.is_duplicate:
            # Whether it still is one is decided once every record has its outcome.
            if filters.drops_duplicates and not item.revived:
                repeated = _as_before(found.outcome, old)
        elif found.outcome.attempt == old.attempt and _lasts(pipeline, old):
            repeated = _as_before(found.outcome, old)
    return repeated


def _lasts(pipeline: Pipeline, old: Outcome) -> bool:
    """Whether the same attempt would end in the same rejection."""
    if old.status == "failed":
        return not pipeline.settings.retry_failed and old.reason not in TRANSIENT_REASONS
    return old.status == "filtered"


def _as_before(outcome: Outcome, old: Outcome) -> Draft:
    message = old.message.removeprefix(f"{old.source}: ")
    return Draft(outcome.rejected(old.status, old.reason, message))


def wanted(pipeline: Pipeline, found: Draft, *kinds: type[Field]) -> Iterator[tuple[int, int, str]]:
    """ClipOutcome number, field number and fingerprint, for the fields of these kinds."""
    numbers = [number for number, field in enumerate(pipeline.fields) if isinstance(field, kinds)]
    for clip, fingerprints in found.fields.items():
        for number in numbers:
            yield clip, number, fingerprints[number]


def _field_digests(item: Item, digests: Digests) -> list[dict[str, str]]:
    return [
        {role: digests[item.stamps[path]] for role, path in read.items()} for read in item.files
    ]
