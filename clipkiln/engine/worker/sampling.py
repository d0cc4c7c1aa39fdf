"""The sample stage for one source: hashes and probes it, and plans its records' clips."""

from msgspec.structs import replace

from clipkiln.engine.compare import staleness
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.drafting import draft_scenes
from clipkiln.engine.worker.encoding import encode_members
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.engine.worker.planning import plan_clips, source_facts, usable_frames
from clipkiln.errors import BadInput
from clipkiln.store import upgrade
from clipkiln.store.views import View


def hash_files(channel: Channel, job: Job) -> Job:
    """Finds the digests of the files that the job's unsampled records read."""
    with Inputs(channel.context, job) as inputs:
        for pending in job.unsampled_records():
            with inputs.rejecting(pending):
                inputs.read_digests(pending)
    return job


def sample_source(channel: Channel, job: Job, most_undivided: float) -> Job:
    """Gives each of the job's unsampled records its clips, or rejects it.

    In a source of up to `most_undivided` frames, the pass that finds cuts also drafts members.
    """
    pipeline = channel.context
    with Inputs(pipeline, job) as inputs:
        for pending in job.unsampled_records():
            with inputs.rejecting(pending):
                inputs.read_digests(pending)
                staleness.note_files(pipeline, job, pending)
                _sample_record(inputs, pending, most_undivided)
        if inputs.opened and inputs.opened.alpha:
            job.previous = list(map(upgrade.without_unblended, job.previous))
        # Some streams, as in AVI files, can be counted only by decoding. Do that only once.
        if inputs.opened and inputs.opened.holds_frames and not (pipeline.annotates or job.blind):
            staleness.decide_answered(pipeline, [job])
            encode_members(channel, inputs, job.take_drafts(job.missing(pipeline.clip_fields)))
    return job


def _sample_record(inputs: Inputs, pending: PendingRecord, most_undivided: float) -> None:
    pipeline, usable = inputs.pipeline, usable_frames(inputs, pending)
    pending.outcome = replace(pending.outcome, facts=source_facts(inputs, usable))
    refusal: BadInput | None = staleness.source_refusals(pipeline, [pending])[0]
    if refusal:
        pending.outcome = replace(pending.outcome, attempt="")  # a looser filter may pass it
        raise refusal
    if len(usable) <= most_undivided and staleness.keeps_clips(pipeline, inputs.job, pending):
        draft_scenes(inputs, pending, usable)
    pending.clips = plan_clips(inputs, pending, usable)
    for clip in pending.clips:
        if clip.plan and (view := View.of(clip.plan.geometry, clip.plan.corrections)) != View():
            clip.view = view
