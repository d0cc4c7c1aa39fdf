"""Decides what can be taken from earlier runs, and what has to be made.

`decide` is the rule. `is_unchanged` and `recall` only spare the work that leads up to it: the
first where none of its inputs has changed, the second where a record's clips are already known.
"""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from clipkiln import files
from clipkiln.annotations.clip_edits import ClipEdit
from clipkiln.annotations.curation import Candidate
from clipkiln.engine.compare import shaping
from clipkiln.engine.jobs import Job, PendingClip, PendingRecord
from clipkiln.engine.pipeline import Pipeline
from clipkiln.errors import BadInput, Filtered
from clipkiln.fields.base import ClipField, Reads, RecordField, whole_record
from clipkiln.filters import first_refusals
from clipkiln.records import record_span
from clipkiln.splits import position_of
from clipkiln.store import answers
from clipkiln.store.columns import INDEXED, OF_SOURCE
from clipkiln.store.outcomes import DUPLICATE, Outcome, sample_key
from clipkiln.store.storage import Storage
from clipkiln.util.hashing import fingerprint

_READERS = 16


def decide(pipeline: Pipeline, records: Sequence[tuple[Job, PendingRecord]]) -> None:
    """Annotates and filters the records' clips, and marks which fields of the others are stale.

    A field's members are stale unless a stored sample has some with the same fingerprint, which
    covers the field's code and settings and all that it reads. An annotation is stale, and becomes
    a question, unless the job has an answer with that question's fingerprint.
    """
    candidates = []
    for job, pending in records:
        row = _row(pipeline, pending)
        edits = _clip_edits(pipeline, pending)
        for number, (clip, edit) in enumerate(zip(pending.clips, edits, strict=True)):
            if not clip.unfit:
                stored = clip.outcome()
                own = row | stored.columns() | {"key": sample_key(pending.outcome.key, number)}
                candidates.append(
                    Candidate(
                        pending.record, own, stored, pending.joined, job.answers, edit, pending.cues
                    )
                )
                clip.annotations = candidates[-1].known
    pipeline.curation.judge(candidates)
    for job, pending in records:
        _mark_stale(pipeline, job, pending)


def _clip_edits(pipeline: Pipeline, pending: PendingRecord) -> list[ClipEdit]:
    spans = [clip.span for clip in pending.clips]
    return pipeline.curation.edits_of(pending.record).of_clips(spans, pending.alone)


def decide_answered(pipeline: Pipeline, jobs: Iterable[Job]) -> None:
    """Decides again about the records that are still in, now that their jobs may have answers."""
    decide(
        pipeline,
        [
            (job, pending)
            for job in jobs
            for pending in job.records
            if pending.clips and not pending.rejected
        ],
    )


def _mark_stale(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    digests, meta = _file_digests(job, pending), pending.meta()
    if pending.cuts_segments:
        meta["segments"] = "own", meta["segments"]
    for number, clip in enumerate(pending.clips):
        if clip.unfit:
            continue
        clip.refusal, clip.refused_by, key = None, "", sample_key(pending.outcome.key, number)
        if clip.annotations.refusal:
            clip.refuse(clip.annotations.refusal)
            continue
        clip.meta = pipeline.curation.meta(pending.record, clip.annotations)
        clip.fields = [
            fingerprint(identity, _inputs(pipeline, n, pending, clip, key), digests[n], content)
            for n, identity in enumerate(pipeline.field_identities)
            for content in [clip.content if Reads.CLIP in pipeline.fields[n].reads else None]
        ]
        clip.stale = [n for n, name in enumerate(clip.fields) if name not in job.stored]
        clip.fingerprint = fingerprint(key, clip.content, clip.fields, meta | clip.meta)
        clip.sample = None if clip.annotations.questions else job.stored.get(clip.fingerprint)
        if name := next((name for name in clip.fields if name in job.refusals), None):
            clip.refuse(job.refusals[name], name)
    attempt = fingerprint([clip.fields for clip in pending.clips if clip.fields])[:16]
    pending.outcome = replace(pending.outcome, attempt=attempt)
    pending.reject_if_empty()
    if pipeline.settings.filter.drops_duplicates and not (pending.rejected or pending.revived):
        _keep_out_duplicate(pipeline, job, pending)


def _inputs(
    pipeline: Pipeline, number: int, pending: PendingRecord, clip: PendingClip, key: str
) -> Any:
    """Returns what a field reads of the clip's record."""
    field = pipeline.fields[number]
    if isinstance(field, RecordField):
        return field.inputs(clip.record(pending.record))
    if number in pipeline.whole_record_fields:
        return whole_record(pending.record), key
    return field.inputs(pending.record)


def _keep_out_duplicate(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    """A former duplicate is not built until, with all outcomes in, it turns out to be none."""
    if pending.has_questions or lacks_signature(pipeline, pending):
        return
    new = pending.outcome
    for old in job.previous:
        same = (old.span, [*old.files.values()]) == (new.span, [*new.files.values()])
        if same and old.is_duplicate and any(clip.stale for clip in pending.clips):
            return _reject_as(pending, old)
    repeats = {c.content: c for old in job.previous for c in old.clips if c.refused_by == DUPLICATE}
    for clip in pending.clips if pipeline.analysis.clip_signatures else ():
        if clip.stale and clip.content in repeats:
            clip.refuse(refusal := Filtered(DUPLICATE, repeats[clip.content].message), DUPLICATE)
            if all(other.refusal for other in pending.clips):
                pending.reject(refusal)


def is_unchanged(pipeline: Pipeline, old: Outcome, new: Outcome, readable: Collection[str]) -> bool:
    """Whether the row, the settings and the files' stamps are as they were for `old`."""
    return (
        old.fingerprint == new.fingerprint
        and list(old.files) == list(new.files)
        and not _is_tried_again(pipeline, old)
        and all(sample.place.file in readable for _, _, sample in old.samples())
    )


def recall(pipeline: Pipeline, storage: Storage, jobs: Sequence[Job]) -> None:
    """Gives records an earlier run's clips or rejection, where no source need be opened for that.

    The others are left unsampled. Nothing is done for a record until its files' digests are known.
    """
    _load_answers(pipeline, storage, [job for job in jobs if job.digest])
    recalled = []
    for job in jobs:
        for pending in job.records:
            if not pending.sampled and job.knows_files_of(pending):
                note_files(pipeline, job, pending)
                if _take_clips(pipeline, job, pending):
                    recalled.append((job, pending))
    refusals = source_refusals(pipeline, [pending for _, pending in recalled])
    for (_, pending), refusal in zip(recalled, refusals, strict=True):
        if refusal:
            pending.clips = []
            pending.reject(refusal)
    decide(pipeline, [(job, pending) for job, pending in recalled if pending.clips])
    for job, pending in recalled:
        if not pending.rejected and _needs_source(pipeline, job, pending):
            _repeat_or_forget(pipeline, job, pending)


def note_files(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    """Gives the record's outcome its files' digests, and the fingerprint of its clips' plan."""
    read, plan = {stamp: job.digests[stamp] for stamp in pending.stamps.values()}, ""
    if pipeline.reads_source:
        digests, fields = _file_digests(job, pending), pipeline.fields_of(ClipField).items()
        narrowing = [(f.inputs(pending.record), digests[n]) for n, f in fields if f.narrows]
        plan = fingerprint(pipeline.plan_identity, record_seed(job, pending), narrowing)
    attempt = fingerprint("planning", pipeline.analysis)[:16]
    pending.outcome = replace(pending.outcome, files=read, plan=plan, attempt=attempt)
    if pending.split_by_content:
        position = _position(pipeline, job, pending)
        split = pipeline.settings.split.of(pending.record, position)
        pending.outcome = replace(pending.outcome, split=split, position=position)


def _position(pipeline: Pipeline, job: Job, pending: PendingRecord) -> float:
    """A video keeps its position, and hands it on to new content that takes its name."""
    digest = pending.outcome.digest
    replaced = (old.digest for old in job.previous if old.source == pending.record.source)
    known = map(pipeline.placings.get, filter(None, [digest, *replaced]))
    return next((position for position in known if position is not None), position_of(digest))


def _load_answers(pipeline: Pipeline, storage: Storage, jobs: Sequence[Job]) -> None:
    def load(job: Job) -> None:
        found = answers.load(storage, job.digest, pipeline.answer_names)
        retries = pipeline.settings.retry_failed
        job.answers.update(entry for entry in found if not (retries and entry[1].reason))

    if pipeline.answer_names:
        with ThreadPoolExecutor(1 if storage.is_local else _READERS) as readers:
            list(readers.map(load, jobs))


def _take_clips(pipeline: Pipeline, job: Job, pending: PendingRecord) -> bool:
    """Copies the facts and clips of an earlier outcome with the same plan, if there is one."""
    if not pipeline.reads_source:
        pending.clips = [PendingClip("", (0, 0, 0))]
        return True
    same = [old for old in job.previous if old.plan == pending.outcome.plan and old.facts]
    same = [old for old in same if shaping.still_holds(pipeline, pending, old.clips)]
    if same:
        old = max(same, key=lambda old: (bool(old.clips), bool(old.signature)))
        pending.outcome = replace(pending.outcome, facts=old.facts, signature=old.signature)
        pending.clips = list(map(PendingClip.recalled, old.clips))
    return bool(same)


def _needs_source(pipeline: Pipeline, job: Job, pending: PendingRecord) -> bool:
    annotators = pipeline.curation.annotators
    for clip in pending.clips:
        first = min(clip.annotations.questions, default=len(annotators))
        if any({"frames", "audio"} & set(annotator.reads) for annotator in annotators[first:]):
            return True
        if clip.fields and clip.content and clip.content not in job.stored:
            return True
        if not set(clip.stale).isdisjoint(pipeline.clip_fields):
            return True
    return not pending.clips or lacks_signature(pipeline, pending)


def _repeat_or_forget(pipeline: Pipeline, job: Job, pending: PendingRecord) -> None:
    """Repeats a lasting rejection of the same work, or else leaves the record to be planned."""
    new = pending.outcome
    for old in job.previous:
        lasts = old.status != "built" and not (old.is_duplicate or _is_tried_again(pipeline, old))
        same_work = (old.plan, old.attempt) == (new.plan, new.attempt)
        if lasts and same_work and not pending.has_questions:
            return _reject_as(pending, old)
    pending.clips = []
    note_files(pipeline, job, pending)


def _reject_as(pending: PendingRecord, old: Outcome) -> None:
    message = old.message.removeprefix(f"{old.source}: ")
    pending.reject((Filtered if old.status == "filtered" else BadInput)(old.reason, message))


def source_refusals(pipeline: Pipeline, records: Sequence[PendingRecord]) -> list[BadInput | None]:
    """Applies the conditions on a source's facts, which can spare planning its clips."""
    conditions = [each for each in pipeline.curation.conditions if each.columns & {*OF_SOURCE}]
    return first_refusals(conditions, [_row(pipeline, r) if conditions else {} for r in records])


def keeps_clips(
    pipeline: Pipeline, job: Job, pending: PendingRecord, planned: bool = False
) -> bool:
    """Whether no filter can still drop a clip of the record, before or after they are `planned`."""
    if pipeline.settings.filter.drops_duplicates and job.previous:
        return False
    if not pipeline.curation.conditions:
        return True
    known = {*_row(pipeline, pending), *((*INDEXED, "start", "end") if planned else ())}
    return all(condition.columns <= known for condition in pipeline.curation.conditions)


def lacks_signature(pipeline: Pipeline, pending: PendingRecord) -> bool:
    lacks_own = pipeline.analysis.signature and not pending.outcome.signature
    return lacks_own or bool(unsigned_clips(pipeline, pending))


def unsigned_clips(pipeline: Pipeline, pending: PendingRecord) -> list[PendingClip]:
    clips = pending.clips if pipeline.analysis.clip_signatures else []
    return [clip for clip in clips if not (clip.signature or clip.unfit)]


def record_seed(job: Job, pending: PendingRecord) -> str:
    """Returns what seeds a record's draws. Without the folder, moving a tree redraws nothing."""
    record = pending.record
    digest = job.digests[pending.stamps[record.path]]
    return fingerprint(files.name(record.source), digest, record_span(record))


def _row(pipeline: Pipeline, pending: PendingRecord) -> dict[str, Any]:
    outcome = pending.outcome
    row = pipeline.curation.record_row(pending.record, outcome.split, pending.class_ids)
    return row | (outcome.facts.columns() if outcome.facts else {})


def _file_digests(job: Job, pending: PendingRecord) -> list[dict[str, str]]:
    """Returns, for each field, the content digests of the files that it reads, by role."""
    return [
        {role: job.digests[pending.stamps[path]] for role, path in paths.items()}
        for paths in pending.files
    ]


def _is_tried_again(pipeline: Pipeline, old: Outcome) -> bool:
    """Whether the record or one of its clips has failed, and may not this time."""
    return bool(old.failures) if pipeline.settings.retry_failed else old.may_mend
