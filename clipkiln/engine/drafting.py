"""Decides each item's clips, from what an earlier run found where that still holds."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from clipkiln.engine.jobs import Draft, Item, Job
from clipkiln.engine.pipeline import Pipeline
from clipkiln.engine.planning import record_identity
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField, Field, PixelField
from clipkiln.hashing import fingerprint
from clipkiln.store.outcomes import Clip, Outcome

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
    for number, clip in enumerate(outcome.clips):
        try:
            pipeline.settings.filter.check_clip(clip)
            fields[number] = pipeline.field_fingerprints(item.record, read, clip.content)
        except Filtered as filtered:
            refusal = refusal or filtered
    return rejected(outcome, refusal) if refusal and not fields else Draft(outcome, fields)


def rejected(outcome: Outcome, error: BadInput) -> Draft:
    return Draft(outcome.rejected(error.status, error.reason, error.message))


def recall(pipeline: Pipeline, job: Job, item: Item, digests: Digests) -> Draft | None:
    """The item's draft, if it can be built without opening its source."""
    if any(stamp not in digests for stamp in item.stamps.values()):
        return None
    outcome = identify(pipeline, item, digests)
    if not pipeline.reads_source:
        found = draft(pipeline, item, replace(outcome, clips=[Clip("", (0, 0, 0))]), digests)
        return replace(found, metas={0: msgspec.json.encode(_NO_PLAN)})
    for old in job.previous:
        if old.plan != outcome.plan or old.facts is None:
            continue
        clips = [replace(clip, sample=None) for clip in old.clips]
        known = replace(outcome, facts=old.facts, clips=clips)
        try:
            pipeline.settings.filter.check_source(old.facts)
        except Filtered as filtered:
            return rejected(known, filtered)
        if not clips and old.reason == "too_short":
            message = old.message.removeprefix(f"{old.source}: ")
            return rejected(known, Filtered(old.reason, message))
        found = draft(pipeline, item, known, digests)
        stored = job.stored
        if (
            clips
            and all(clips[number].content in stored for number in found.fields)
            and all(one in stored for _, _, one in wanted(pipeline, found, ClipField, PixelField))
        ):
            return found
    return None


def wanted(pipeline: Pipeline, found: Draft, *kinds: type[Field]) -> Iterator[tuple[int, int, str]]:
    """Clip number, field number and fingerprint, for the fields of these kinds."""
    numbers = [number for number, field in enumerate(pipeline.fields) if isinstance(field, kinds)]
    for clip, fingerprints in found.fields.items():
        for number in numbers:
            yield clip, number, fingerprints[number]


def _field_digests(item: Item, digests: Digests) -> list[dict[str, str]]:
    return [
        {role: digests[item.stamps[path]] for role, path in read.items()} for read in item.files
    ]
