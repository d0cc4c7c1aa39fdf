"""The sample stage for one source: probes it, and plans the frames and geometry of its clips."""

from msgspec.structs import replace

from clipkiln.engine.compare import reuse
from clipkiln.engine.jobs import Job, PendingRecord
from clipkiln.engine.worker.channel import Channel
from clipkiln.engine.worker.encoding import make_clip_members
from clipkiln.engine.worker.inputs import Inputs
from clipkiln.engine.worker.planning import plan_clips, source_facts, usable_frames
from clipkiln.errors import BadInput
from clipkiln.store.outcomes import ClipOutcome


def sample_source(channel: Channel, job: Job) -> Job:
    """Gives each of the job's records its clips, or rejects it."""
    pipeline = channel.context
    scored = {
        clip.frames or clip.content: clip
        for old in job.previous
        for clip in old.clips
        if clip.scores
    }
    with Inputs(pipeline, job) as inputs:
        for pending in job.records:
            try:
                with pipeline.reading_input():
                    if not pending.sampled:
                        inputs.read_digests(pending)
                        reuse.recall(pipeline, job, pending)
                    if not pending.sampled:
                        _sample_record(inputs, pending, scored)
            except BadInput as rejection:
                pending.reject(rejection)
        # Some streams, as in AVI files, can be counted only by decoding. Do that only once.
        if inputs.opened and inputs.opened.holds_frames and not (pipeline.annotates or job.blind):
            make_clip_members(channel, inputs, job.missing(pipeline.clip_fields))
            job.spool_large_members(lambda job: job.scratch)
    return job


def _sample_record(inputs: Inputs, pending: PendingRecord, scored: dict[str, ClipOutcome]) -> None:
    pipeline, job = inputs.pipeline, inputs.job
    usable = usable_frames(inputs, pending)
    facts = source_facts(inputs, usable)
    pending.outcome = replace(pending.outcome, facts=facts)
    pipeline.settings.filter.check_source(facts)
    pending.outcome = replace(pending.outcome, attempt=reuse.planning_attempt(pipeline))

    pending.clips = plan_clips(inputs, pending, usable)
    for clip in pending.clips:
        if old := scored.get(clip.frames) or scored.get(clip.content):
            clip.scores, clip.unscored = old.scores, old.unscored
    signatures = (old.signature for old in job.previous if old.plan == pending.outcome.plan)
    pending.outcome = replace(pending.outcome, signature=next(filter(None, signatures), b""))
    reuse.decide(pipeline, job, pending)
