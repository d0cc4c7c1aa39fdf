"""Decides what can be taken from earlier runs, and what has to be made.

`decide` is the rule. `is_unchanged` and `recall` spare the work that leads up to it: the first
where nothing about a record has changed, the second where its clips are already known.
"""

from collections.abc import Collection

from msgspec.structs import replace

from clipkiln import files
from clipkiln.engine.jobs import Job, PendingClip, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import Filtered
from clipkiln.fields.base import ClipField, Reads, RecordField
from clipkiln.records import Record, record_span
from clipkiln.store.outcomes import DUPLICATE, Outcome, sample_key
from clipkiln.util.hashing import fingerprint

_TRANSPARENT_SUFFIXES = (".png", ".webp", ".gif", ".tif", ".tiff")


def decide(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    """Annotates and filters the record's clips, and marks which fields of the others are stale.

    A field's members are stale unless a stored sample has some with the same fingerprint, which
    covers the field's settings and all that the field declares that it reads. An annotation is
    stale, and becomes a question, unless the job has an answer with that question's fingerprint.
    """
    digests, meta = _file_digests(job, pending), pending.meta()
    if pending.cuts_segments:
        meta["segments"] = "own", meta["segments"]
    for number, clip in enumerate(pending.clips):
        if clip.unfit:
            continue
        _annotate(pipeline, job, pending.record, clip)
        if clip.refusal:
            continue
        clip.fields = [
            _field_fingerprint(pipeline, n, job, pending.record, read, clip)
            for n, read in enumerate(digests)
        ]
        clip.stale = [n for n, name in enumerate(clip.fields) if name not in job.stored]
        key = sample_key(pending.outcome.key, number)
        clip.fingerprint = fingerprint(key, clip.content, clip.fields, meta | clip.meta)
        clip.sample = None if clip.annotations.questions else job.stored.get(clip.fingerprint)
        if name := next((name for name in clip.fields if name in job.refusals), None):
            clip.refuse(job.refusals[name], name)
    kept = [clip.fields for clip in pending.clips if clip.fields]
    pending.outcome = replace(
        pending.outcome, attempt=fingerprint(kept)[:16], status="built", reason="", message=""
    )
    pending.reject_if_empty()


def decide_answered(pipeline: Pipeline, job: Job) -> None:
    """Decides again about the records that had questions, now that the job may have answers."""
    for pending in job.records:
        if not pending.rejected and any(clip.annotations.questions for clip in pending.clips):
            decide(pipeline, job, pending)


def _annotate(pipeline: Pipeline, job: Job, record: Record, clip: PendingClip) -> None:
    """Gives the clip its caption and scores as far as they are known, or refuses it."""
    curation = pipeline.curation
    known, refusal = curation.judge(record, clip.outcome(), job.answers)
    clip.annotations, clip.scores, clip.refusal, clip.refused_by = known, known.scores, None, ""
    clip.caption, clip.meta = curation.caption(record, known), curation.meta(record, known)
    if refusal:
        clip.refuse(refusal)


def _field_fingerprint(
    pipeline: Pipeline,
    number: int,
    job: Job,
    record: Record,
    read: dict[str, str],
    clip: PendingClip,
) -> str:
    field, identity = pipeline.fields[number], pipeline.field_identities[number]
    inputs = field.inputs(clip.record(record) if isinstance(field, RecordField) else record)
    if number in pipeline.whole_record_fields and not any(record_span(record)):
        # Released versions left out the span and the path. Without a span, what they made holds.
        released = fingerprint(identity, inputs[:-2], read, None)
        if released in job.stored:
            return released
    return fingerprint(identity, inputs, read, clip.content if Reads.CLIP in field.reads else None)


def is_unchanged(pipeline: Pipeline, old: Outcome, new: Outcome, readable: Collection[str]) -> bool:
    """Whether the row, the settings and the files' stamps are as they were for `old`."""
    return (
        not _is_tried_again(pipeline, old)
        and not _lost_sound_clips(old)
        and not _may_lack_corrections(pipeline, old)
        and old.fingerprint == new.fingerprint
        and list(old.files) == list(new.files)
        and all(sample.place.file in readable for _, _, sample in old.samples())
    )


def recall_all(pipeline: Pipeline, job: Job) -> None:
    for pending in job.records:
        if not pending.sampled:
            recall(pipeline, job, pending)


def recall(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    """Gives the record an earlier run's clips or rejection, if its source need not be opened.

    Otherwise the record is left unsampled, with its plan's fingerprint if its files are known.
    """
    if any(stamp not in job.digests for stamp in pending.stamps.values()):
        return
    read = {stamp: job.digests[stamp] for stamp in pending.stamps.values()}
    pending.outcome = replace(pending.outcome, files=read)
    if not pipeline.reads_source:
        pending.clips = [PendingClip("", (0, 0, 0))]
        return decide(pipeline, job, pending)
    pending.outcome = replace(pending.outcome, plan=_plan_fingerprint(pipeline, job, pending))
    best = None
    for old in job.previous:
        if old.plan == pending.outcome.plan and (best is None or best.rejected):
            best = _known_from(pipeline, job, pending, old) or best
    if best is not None:
        pending.outcome, pending.clips = best.outcome, best.clips


def _known_from(
    pipeline: Pipeline, job: Job, pending: PendingRecord, old: Outcome
) -> PendingRecord | None:
    """Returns a copy of the record, sampled as in `old`; None if that is not enough to go on."""
    if old.facts is None or _may_lack_corrections(pipeline, old):
        return None
    outcome = replace(pending.outcome, facts=old.facts, signature=old.signature)
    clips = list(map(PendingClip.recalled, old.clips))
    known = replace(pending, outcome=outcome, clips=clips)
    try:
        pipeline.settings.filter.check_source(old.facts)
    except Filtered as refusal:
        known.reject(refusal)
        return known
    if not clips:
        known.outcome = replace(outcome, attempt=planning_attempt(pipeline))
    elif lacks_measures(pipeline, known):
        return None
    else:
        decide(pipeline, job, known)
        stale = {number for clip in clips for number in clip.stale}
        all_stored = all(clip.content in job.stored for clip in clips if clip.fields)
        pairs = zip(clips, old.clips, strict=True)
        if _needs_source(pipeline, known):
            return None
        if any(new.refusal and not (new.span or was.reason) for new, was in pairs):
            return None  # its rejection has to name its span, which older datasets lack
        if all_stored and stale.isdisjoint(pipeline.clip_fields):
            return known
    if _lost_sound_clips(old):
        return None
    if old.is_duplicate:  # whether it still is one is decided once every record has its outcome
        stands = pipeline.settings.filter.drops_duplicates and not pending.revived
    else:
        same_attempt = known.outcome.attempt == old.attempt
        stands = same_attempt and old.status != "built" and not _is_tried_again(pipeline, old)
    message = old.message.removeprefix(f"{old.source}: ")
    known.outcome = known.outcome.rejected(old.status, old.reason, message)
    return known if stands else None


def _needs_source(pipeline: Pipeline, pending: PendingRecord) -> bool:
    """Whether an annotator has to see a recalled clip, or an edit to know an older clip's span."""
    curation = pipeline.curation
    asked = {number for clip in pending.clips for number in clip.annotations.questions}
    timed = any(not edit.applies_to(None) for edit in curation.edits.of(pending.record.source))
    return any(curation.annotators[number].frames for number in asked) or (
        timed and not all(clip.span for clip in pending.clips)
    )


def missing_measures(pipeline: Pipeline, clip: PendingClip) -> list[str]:
    """Returns the scores that need no model, and that the clip has yet to get."""
    needed = pipeline.curation.measures if pipeline.analysis.scores and not clip.unfit else []
    return [name for name in needed if name not in (*clip.scores, *clip.unscored)]


def lacks_measures(pipeline: Pipeline, pending: PendingRecord) -> bool:
    """Whether the record's clips have yet to get scores or a signature that the settings need."""
    return bool(pending.clips) and (
        any(missing_measures(pipeline, clip) for clip in pending.clips)
        or (pipeline.analysis.signature and not pending.outcome.signature)
    )


def planning_attempt(pipeline: Pipeline) -> str:
    """Returns the `attempt` of a record that was rejected before it had clips."""
    return fingerprint(pipeline.analysis)[:16]


def record_seed(job: Job, pending: PendingRecord) -> str:
    """Returns what seeds a record's draws. Without the folder, moving a tree redraws nothing."""
    record = pending.record
    digest = job.digests[pending.stamps[record.path]]
    return fingerprint(files.name(record.source), digest, record_span(record))


def _plan_fingerprint(pipeline: Pipeline, job: Job, pending: PendingRecord) -> str:
    digests = _file_digests(job, pending)
    narrowing = [
        (field.inputs(pending.record), digests[number])
        for number, field in pipeline.fields_of(ClipField).items()
        if field.narrows
    ]
    return fingerprint(pipeline.plan_identity, record_seed(job, pending), narrowing)


def _file_digests(job: Job, pending: PendingRecord) -> list[dict[str, str]]:
    """Returns, for each field, the content digests of the files that it reads, by role."""
    return [
        {role: job.digests[pending.stamps[path]] for role, path in paths.items()}
        for paths in pending.files
    ]


def _is_tried_again(pipeline: Pipeline, old: Outcome) -> bool:
    """Whether the record or one of its clips has failed, and may not this time."""
    return bool(old.failures) if pipeline.settings.retry_failed else old.may_mend


def _may_lack_corrections(pipeline: Pipeline, old: Outcome) -> bool:
    """Whether a released version may have left the source HDR, or ignored its transparency."""
    if pipeline.settings.hdr == "tonemap" and old.facts and old.facts.colour != "sdr":
        return True
    is_released = any(not (clip.frames or clip.reason) for clip in old.clips)
    return is_released and bool(old.facts) and old.source.lower().endswith(_TRANSPARENT_SUFFIXES)


def _lost_sound_clips(old: Outcome) -> bool:
    """Whether a released version dropped the whole record because a field refused one clip."""
    of_source = old.reason in ("duration", "resolution", "aspect", "fps", DUPLICATE)
    several = bool(old.clips[1:]) and not all(clip.reason for clip in old.clips)
    return old.status == "filtered" and several and not of_source
